# Of these, only fmt appears in public headers. It is global because lodc's users link it too.
find_package(fmt 9 REQUIRED GLOBAL)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(ZLIB REQUIRED)

# Debian's CMake packages for these two fail without OpenCL's headers and libzip's command-line tools.
function(lodc_find_library target header library)
  find_path(LODC_${target}_INCLUDE_DIR ${header} REQUIRED)
  find_library(LODC_${target}_LIBRARY ${library} REQUIRED)
  add_library(lodc_deps::${target} UNKNOWN IMPORTED)
  set_target_properties(lodc_deps::${target} PROPERTIES
    IMPORTED_LOCATION ${LODC_${target}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${LODC_${target}_INCLUDE_DIR})
endfunction()
lodc_find_library(dnnl dnnl.h dnnl)
lodc_find_library(zip zip.h zip)
