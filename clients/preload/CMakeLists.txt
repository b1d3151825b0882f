# This library lives inside other programs, so it brings nothing with it: no C++ runtime and no
# sanitizer.
foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_directory_property(options ${property})
  list(FILTER options EXCLUDE REGEX "sanitize")
  set_directory_properties(PROPERTIES ${property} "${options}")
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnic_preload SHARED ${sources})
set_target_properties(
  vrnic_preload
  PROPERTIES OUTPUT_NAME vrnic-preload
             CXX_VISIBILITY_PRESET hidden
             LINKER_LANGUAGE C
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_options(vrnic_preload PRIVATE -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics
                                             -ftls-model=initial-exec -U_FORTIFY_SOURCE)
# initfirst puts the fork handlers ahead of those that other libraries register on loading.
target_link_options(
  vrnic_preload PRIVATE LINKER:--as-needed,--no-undefined,-z,now,-z,nodelete,-z,initfirst
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
