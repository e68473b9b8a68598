find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

lodc_add_program(lodc-bench cells.cc main.cc measure.cc memory.cc timing.cc workloads.cc)
target_link_libraries(lodc-bench PRIVATE
  CLI11::CLI11 hwy::hwy nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
if(TARGET lodc_mpi)
  target_sources(lodc-bench PRIVATE across_ranks.cc)
  target_link_libraries(lodc-bench PRIVATE lodc::mpi)
  target_compile_definitions(lodc-bench PRIVATE LODC_BENCH_MPI)
  lodc_add_program(lodc-link link.cc)
  target_link_libraries(lodc-link PRIVATE MPI::MPI_CXX)
endif()

# These need glibc, and the second x86-64, so only `benchmarks/run` builds them.
foreach(name heap-counter hide-avx512)
  string(REPLACE - _ file ${name}.cc)
  add_library(${name} MODULE EXCLUDE_FROM_ALL ${file})
  target_compile_features(${name} PRIVATE cxx_std_23)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:lodc-bench>)
  lodc_target_defaults(${name})
endforeach()

lodc_add_program(lodc-scale scale.cc)
add_subdirectory(sweep)
