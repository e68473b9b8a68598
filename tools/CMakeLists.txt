find_package(CLI11 REQUIRED)

lodc_add_program(lodc_command main.cc commands.cc op_reference.cc)
set_target_properties(lodc_command PROPERTIES OUTPUT_NAME lodc INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
target_link_libraries(lodc_command PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# Flag parsing is slow to optimise and has nothing to gain from it.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(lodc_command PRIVATE LODC_VERSION="${PROJECT_VERSION}")
