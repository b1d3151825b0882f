# The manual pages take their commands and options from the programs' own help.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)

function(add_manual_page target name section)
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${name}.${section}.gz)
  set(template ${CMAKE_CURRENT_LIST_DIR}/${name}.${section}.in)
  set(script ${CMAKE_CURRENT_LIST_DIR}/make_page.py)
  add_custom_command(OUTPUT ${page}
                     COMMAND ${SYSTEM_PYTHON} ${script} $<TARGET_FILE:${target}> ${template} ${page}
                     DEPENDS ${target} ${script} ${template}
                     VERBATIM)
  target_sources(vrnic_manuals PRIVATE ${page})
  install(FILES ${page} DESTINATION share/man/man${section} COMPONENT runtime)
endfunction()

set(completion ${CMAKE_CURRENT_BINARY_DIR}/vrnic.bash)
add_custom_command(OUTPUT ${completion} COMMAND vrnic_cli completion bash > ${completion}
                   DEPENDS vrnic_cli)
install(FILES ${completion} RENAME vrnic DESTINATION share/bash-completion/completions
        COMPONENT runtime)

add_custom_target(vrnic_manuals ALL SOURCES ${completion})
add_manual_page(vrnic_cli vrnic 1)
add_manual_page(vrnicd vrnicd 8)
