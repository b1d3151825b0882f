# The Debian packages vrnic and libvrnic-dev, which `cpack` makes in the build folder.

# These have fixed places, so only the package has them.
install(FILES debian/vrnicd.service DESTINATION /lib/systemd/system
        COMPONENT service EXCLUDE_FROM_ALL)
install(FILES debian/vrnicd.yaml DESTINATION /etc/vrnic COMPONENT service EXCLUDE_FROM_ALL)
install(FILES cdi/vrnic.json DESTINATION /etc/cdi COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The vrnic project" CACHE STRING "The packages' Maintainer field")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_ALL runtime service development)
set(CPACK_COMPONENT_RUNTIME_GROUP product)
set(CPACK_COMPONENT_SERVICE_GROUP product)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_PRODUCT_PACKAGE_NAME vrnic)
set(CPACK_DEBIAN_PRODUCT_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PRODUCT_DESCRIPTION
    "A daemon that emulates RDMA cards, with no hardware, kernel module or root.
Unmodified programs run on it through the stock libibverbs and librdmacm.")
set(CPACK_DEBIAN_PRODUCT_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PRODUCT_PACKAGE_DEPENDS "adduser")
set(CPACK_DEBIAN_PRODUCT_PACKAGE_RECOMMENDS "ibverbs-providers, ibverbs-utils")
set(CPACK_DEBIAN_PRODUCT_PACKAGE_SUGGESTS "perftest, rdmacm-utils")
set(CPACK_DEBIAN_PRODUCT_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PRODUCT_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/)

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libvrnic-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION
    "The C++ library for vrnic's admin API and native verbs, with its headers, its
CMake package and the API's .proto files.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
    "vrnic (= ${PROJECT_VERSION}), libabsl-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, \
libyaml-cpp-dev, pkg-config")

include(CPack)
