# Cross-compiles for Apple silicon with Zig's Clang, which brings the system's headers and no OpenMP. `zig` must be on
# PATH. Nothing that it builds runs here, so TENSOROPS_OPS_HEADER must name a native build's ops.h.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
find_program(TENSOROPS_ZIG zig REQUIRED)
set(CMAKE_C_COMPILER ${TENSOROPS_ZIG} cc -target aarch64-macos.13.3)
set(CMAKE_CXX_COMPILER ${TENSOROPS_ZIG} c++ -target aarch64-macos.13.3)
# Zig links a libc++ of its own. With this, what the system's lacks in that version of macOS is an error all the same.
set(CMAKE_CXX_FLAGS_INIT "-U_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS -D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=1")
set(CMAKE_INSTALL_NAME_TOOL true) # only installing needs it
foreach(language C CXX)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "${TENSOROPS_ZIG} ar rcs --format=darwin <TARGET> <OBJECTS>")
endforeach()
set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP ON)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TENSOROPS_ZIG)
