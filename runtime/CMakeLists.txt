# The runtime is built twice: into Hone, so that trials run as libraries do, and for each
# architecture, as an object that is linked into every library.

set(shared_sources executor.c cpu/argsort.c cpu/machine.c cpu/pool.c)
hone_library(hone_runtime FILES ${shared_sources} *.h cpu/*.h DEPS Threads::Threads)
target_compile_options(hone_runtime PRIVATE -fno-builtin)

# Lets the compiler's warnings and clang-tidy see the files that only libraries use.
set(library_sources blocks.c context.c memory.c shapes.c)
add_library(hone_runtime_context OBJECT ${library_sources})
target_link_libraries(hone_runtime_context PRIVATE hone_runtime)
target_compile_options(hone_runtime_context PRIVATE -fno-builtin)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB headers CONFIGURE_DEPENDS *.h cpu/*.h)
set(sources ${shared_sources} ${library_sources})
list(TRANSFORM sources PREPEND ${here}/)
configure_file(hone_model.h hone_model.h COPYONLY)
set(embedded hone_model.h)

foreach(arch x86_64 aarch64)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${arch})
  set(clang ${HONE_CLANG} --target=${arch}-linux-gnu -std=c11 -O2 -fPIC -ffreestanding -nostdlibinc
      -nostdlib -fno-stack-protector -fno-ident -fuse-ld=lld -Wl,--build-id=none
      -I${PROJECT_SOURCE_DIR})
  if(arch STREQUAL aarch64)
    list(APPEND clang -mno-outline-atomics)  # those live in libgcc
  endif()
  add_custom_command(OUTPUT ${arch}/runtime.o DEPENDS ${sources} ${headers} VERBATIM
    COMMAND ${clang} -fvisibility=hidden -r ${sources} -o ${arch}/runtime.o)
  list(APPEND embedded ${arch}/runtime.o)
  foreach(soname libc.so.6 libm.so.6 libpthread.so.0)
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
