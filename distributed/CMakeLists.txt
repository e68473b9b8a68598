# A library of its own, so that lodc itself needs no MPI.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
lodc_join_sources(sources)
add_library(lodc_mpi SHARED ${sources})
add_library(lodc::mpi ALIAS lodc_mpi)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/lodc/distributed SYMBOLIC)
target_link_libraries(lodc_mpi PUBLIC lodc::lodc PRIVATE MPI::MPI_CXX hwy::hwy)
get_target_property(soversion lodc SOVERSION)
set_target_properties(lodc_mpi PROPERTIES
  EXPORT_NAME mpi VERSION ${PROJECT_VERSION} SOVERSION ${soversion} VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH $ORIGIN)
lodc_target_defaults(lodc_mpi)
# The loop that adds gradients must be vectorised, whatever the size.
target_compile_options(lodc_mpi PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O2>
  $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=cheap>)

if(LODC_INSTALL)
  install(TARGETS lodc_mpi EXPORT lodcMpiTargets)
  install(EXPORT lodcMpiTargets NAMESPACE lodc:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/lodc)
  install(FILES checkpoint.h distributed.h executor.h options.h ranks.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lodc/distributed)
endif()
