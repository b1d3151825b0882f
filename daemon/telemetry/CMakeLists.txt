pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, from Debian's libjs-chart.js")

# The dashboard's files go into the daemon, as the rows of a table of names and contents.
file(GLOB web_files CONFIGURE_DEPENDS dashboard/*)
list(APPEND web_files ${CHART_JS})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web_files})
set(rows "")
foreach(path IN LISTS web_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  string(APPEND rows "{\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/dashboard_files.inc CONTENT "@rows@" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_telemetry STATIC ${sources})
target_include_directories(vrnicd_telemetry SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(vrnicd_telemetry PUBLIC vrnicd_control
                                       PRIVATE PkgConfig::PROMETHEUS PkgConfig::HTTPLIB)
