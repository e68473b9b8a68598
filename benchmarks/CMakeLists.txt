find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

lodc_add_program(lodc-bench cells.cc main.cc measure.cc memory.cc timing.cc workloads.cc)
target_link_libraries(lodc-bench PRIVATE
  CLI11::CLI11 hwy::hwy nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

# It needs glibc, so only `benchmarks/run` builds it.
add_library(heap-counter MODULE EXCLUDE_FROM_ALL heap_counter.cc)
target_compile_features(heap-counter PRIVATE cxx_std_20)
set_target_properties(heap-counter PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:lodc-bench>)
lodc_target_defaults(heap-counter)

lodc_add_program(lodc-scale scale.cc)
add_subdirectory(sweep)
