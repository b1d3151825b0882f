# What `cmake --install` and the Debian packages hold. The programs find one another and the preload
# library by these relative names, so an installed tree can be moved, and lib is never lib64.
install(TARGETS vrnicd vrnic_cli vrnic_agent vrnic_preload
        RUNTIME DESTINATION bin COMPONENT runtime
        LIBRARY DESTINATION lib COMPONENT runtime)
install(DIRECTORY cdi grafana DESTINATION share/vrnic COMPONENT runtime)
install(FILES prometheus/alerts.yml DESTINATION share/vrnic/prometheus COMPONENT runtime)
install(FILES ../README.md DESTINATION share/doc/vrnic COMPONENT runtime)
install(DIRECTORY ../docs DESTINATION share/doc/vrnic COMPONENT runtime)

include(man/pages.cmake)
include(cmake/libvrnic.cmake)
include(debian/packages.cmake)
