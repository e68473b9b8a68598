# Of these, only fmt appears in public headers. It is global because lodc's users link it too.
find_package(fmt 9 REQUIRED GLOBAL)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Debian's CMake package for libzip fails without its command-line tools.
find_path(LODC_zip_INCLUDE_DIR zip.h REQUIRED)
find_library(LODC_zip_LIBRARY zip REQUIRED)
add_library(lodc_deps::zip UNKNOWN IMPORTED)
set_target_properties(lodc_deps::zip PROPERTIES
  IMPORTED_LOCATION ${LODC_zip_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${LODC_zip_INCLUDE_DIR})
