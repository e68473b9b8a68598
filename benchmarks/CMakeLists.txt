find_package(CLI11 REQUIRED)

lodc_add_program(lodc-bench main.cc measure.cc workloads.cc)
target_link_libraries(lodc-bench PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

lodc_add_program(lodc-scale scale.cc)
