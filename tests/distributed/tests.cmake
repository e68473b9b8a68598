# Every rank of a job runs the same Catch2 program. The jobs stay on this machine, whoever runs them and on however few
# cores.
set(here ${CMAKE_CURRENT_LIST_DIR})
set(on_this_machine
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
  LODC_MPI_TIMEOUT=120
  ASAN_OPTIONS=detect_leaks=0)  # Open MPI leaks, from modules that it has unloaded by the time of the report

lodc_add_tests(lodc_mpi_tests ${here}/ranks_test.cc)
target_link_libraries(lodc_mpi_tests PRIVATE lodc_random_generator lodc::mpi MPI::MPI_CXX)
set(job ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
add_test(NAME "mpi: 1 rank" COMMAND ${job} 1 $<TARGET_FILE:lodc_mpi_tests> [alone])
add_test(NAME "mpi: 2 ranks" COMMAND ${job} 2 $<TARGET_FILE:lodc_mpi_tests> ~[alone])
add_test(NAME "mpi: 4 ranks" COMMAND ${job} 4 $<TARGET_FILE:lodc_mpi_tests> [four])
set(mpi_tests "mpi: 1 rank" "mpi: 2 ranks" "mpi: 4 ranks")

if(LODC_BUILD_PYTHON)
  add_test(NAME "mpi: jobs" COMMAND ${Python_EXECUTABLE} -B -m pytest ${here}/jobs_test.py)
  set_property(TEST "mpi: jobs" PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1 LODC_PROGRAMS=$<TARGET_FILE_DIR:lodc_command>)
  list(APPEND mpi_tests "mpi: jobs")
endif()
if(LODC_INSTALL AND NOT LODC_SANITIZE)
  add_test(NAME "mpi: installed"
    COMMAND ${doc_pages} project ${PROJECT_SOURCE_DIR}/docs/distributed.md installed ${PROJECT_BINARY_DIR})
  set_tests_properties("mpi: installed" PROPERTIES LABELS outside ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
  list(APPEND mpi_tests "mpi: installed")
endif()
set_property(TEST ${mpi_tests} APPEND PROPERTY ENVIRONMENT ${on_this_machine})
set_property(TEST ${mpi_tests} PROPERTY TIMEOUT 600)
