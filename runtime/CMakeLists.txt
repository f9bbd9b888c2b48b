# The runtime is built twice: into Hone, so that trials run as libraries do, and for each
# architecture, as an object that is linked into every library.

set(shared_sources executor.c cpu/argsort.c cpu/machine.c cpu/pool.c)
set(drivers gpu/cuda.c gpu/driver.c gpu/opencl.c)
hone_library(hone_runtime FILES ${shared_sources} ${drivers} *.h cpu/*.h gpu/*.h
  DEPS Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(hone_runtime PRIVATE -fno-builtin)

# Lets the compiler's warnings and clang-tidy see the files that only libraries use.
set(library_sources blocks.c context.c memory.c shapes.c state.c)
set(cpu_sources cpu/device.c)
set(gpu_sources gpu/device.c gpu/residence.c ${drivers})
add_library(hone_runtime_context OBJECT ${library_sources} cpu/device.c gpu/device.c gpu/residence.c
  gpu/device_math.c)
target_link_libraries(hone_runtime_context PRIVATE hone_runtime)
target_compile_options(hone_runtime_context PRIVATE -fno-builtin)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB headers CONFIGURE_DEPENDS *.h cpu/*.h gpu/*.h)
configure_file(hone_model.h hone_model.h COPYONLY)
add_custom_command(OUTPUT device_math.bc DEPENDS gpu/device_math.c VERBATIM
  COMMAND ${HONE_CLANG} --target=nvptx64-nvidia-cuda -march=sm_75 -nogpulib -nostdlibinc -std=c11 -O2
          -ffreestanding -fno-math-errno -ffp-contract=off -fno-unroll-loops -fno-vectorize
          -fno-slp-vectorize -fno-ident -c -emit-llvm ${here}/gpu/device_math.c -o device_math.bc)
set(embedded hone_model.h device_math.bc)

foreach(arch x86_64 aarch64)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${arch})
  set(clang ${HONE_CLANG} --target=${arch}-linux-gnu -std=c11 -O2 -fPIC -ffreestanding -nostdlibinc
      -nostdlib -fno-stack-protector -fno-ident -fuse-ld=lld -Wl,--build-id=none
      -I${PROJECT_SOURCE_DIR})
  if(arch STREQUAL aarch64)
    list(APPEND clang -mno-outline-atomics)  # those live in libgcc
  endif()
  foreach(device cpu gpu)
    set(sources ${shared_sources} ${library_sources} ${${device}_sources})
    list(TRANSFORM sources PREPEND ${here}/)
    add_custom_command(OUTPUT ${arch}/${device}.o DEPENDS ${sources} ${headers} VERBATIM
      COMMAND ${clang} -fvisibility=hidden -r ${sources} -o ${arch}/${device}.o)
    list(APPEND embedded ${arch}/${device}.o)
  endforeach()

  foreach(soname libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0)
    string(REGEX MATCH "^[a-z]+" library ${soname})
    string(TOUPPER ${library} library)
    add_custom_command(OUTPUT ${arch}/${soname} DEPENDS glibc_stubs.c VERBATIM
      COMMAND ${clang} -w -shared -s -DSTUB_${library} -Wl,-soname,${soname}
              ${here}/glibc_stubs.c -o ${arch}/${soname})
    list(APPEND embedded ${arch}/${soname})
  endforeach()
endforeach()

list(JOIN embedded "," names)
list(TRANSFORM embedded PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(OUTPUT embedded.cc DEPENDS ${embedded} Embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cc -DFILES=${names} -P ${here}/Embed.cmake)
add_library(hone_embedded_runtime STATIC ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
target_link_libraries(hone_embedded_runtime PUBLIC hone_runtime)
