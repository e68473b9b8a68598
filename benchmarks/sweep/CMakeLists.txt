lodc_add_program(lodc-sweep-timer timer.cc)
target_link_libraries(lodc-sweep-timer PRIVATE nlohmann_json::nlohmann_json)
# The time goes in the library, and this file builds three times as fast without optimisation.
set_source_files_properties(timer.cc PROPERTIES COMPILE_OPTIONS -O0)
