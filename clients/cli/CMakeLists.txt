find_package(nlohmann_json REQUIRED)

add_executable(vrnic_cli command.cc daemon_lease.cc environment.cc inspect.cc main.cc
                         preloadable.cc records.cc run.cc table.cc)
set_target_properties(vrnic_cli PROPERTIES OUTPUT_NAME vrnic)
# Nothing here is hot, and optimising CLI11's and the JSON library's templates triples the build.
target_compile_options(vrnic_cli PRIVATE -O0)
target_link_libraries(vrnic_cli PRIVATE vrnic CLI11::CLI11 nlohmann_json::nlohmann_json)
