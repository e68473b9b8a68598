# In every build, so that clang-tidy has its compile command; but only the fuzzers need it built.
add_library(lodc_fuzz_readers OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/readers.cc)
target_link_libraries(lodc_fuzz_readers PUBLIC lodc::lodc)
lodc_target_defaults(lodc_fuzz_readers)

if(LODC_FUZZ)
  add_custom_target(lodc_fuzz USES_TERMINAL
    COMMAND ${LODC_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/run.py ${PROJECT_BINARY_DIR})
  foreach(reader text safetensors npz paddle)
    lodc_add_program(fuzz_${reader})
    target_link_libraries(fuzz_${reader} PRIVATE lodc_fuzz_readers)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer LINKER:--defsym=LLVMFuzzerTestOneInput=fuzz_${reader})
    add_dependencies(lodc_fuzz fuzz_${reader})
  endforeach()
endif()
