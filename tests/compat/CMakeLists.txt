# CUDA C++ as users write and build it, on the CPU device. hazards.cu, cub_tiles.cu and churn.cu are also
# workloads for referee/judge.
longhaul_test(compat longhaul_image longhaul_platform nlohmann_json::nlohmann_json)
add_dependencies(compat_test product churn_loader)

# compat_program(NAME SOURCE FLAG...)
function(compat_program name source)
  set(depends ${PROJECT_SOURCE_DIR}/workloads/workload.cuh)
  if(source STREQUAL churn.cu)
    list(APPEND depends programs/churn.cuh programs/churn_check.h programs/churn_part.cu)
  endif()
  longhaul_cuda_program(tests/compat/${name} programs/${source} FLAGS -I${PROJECT_SOURCE_DIR}/workloads ${ARGN}
                        DEPENDS ${depends})
  add_dependencies(compat_test tests_compat_${name})
endfunction()

compat_program(hazards hazards.cu)
compat_program(cub_tiles cub_tiles.cu)
compat_program(refused refused.cu -fatbin -rdc=true -gencode=arch=compute_90a,code=compute_90a)

compat_program(debug churn.cu -G)
compat_program(lineinfo churn.cu -lineinfo)
compat_program(linked churn.cu -rdc=true -DLINKED ${CMAKE_CURRENT_SOURCE_DIR}/programs/churn_part.cu)
compat_program(fast_math churn.cu --use_fast_math)
compat_program(no_fmad churn.cu --fmad=false)
compat_program(few_registers churn.cu -maxrregcount=24)
compat_program(library churn.cu -shared -Xcompiler -fPIC)
set(targets "")
foreach(version IN ITEMS 75 90 100)
  list(APPEND targets -gencode=arch=compute_${version},code=sm_${version}
                      -gencode=arch=compute_${version},code=compute_${version})
endforeach()
compat_program(many_targets churn.cu ${targets})

# With no run path it takes whichever libcuda the loader finds, so the same file runs on a GPU.
add_executable(churn_loader programs/churn_loader.cpp)
set_target_properties(churn_loader PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} SKIP_BUILD_RPATH ON)
target_link_libraries(churn_loader PRIVATE longhaul_cpu_cuda longhaul_platform longhaul::cuda_headers ${CMAKE_DL_LIBS})
target_compile_options(churn_loader PRIVATE -O0)
longhaul_warnings(churn_loader)

# scripts/setup.sh puts the other toolkits beside CUDA 12.0.
cmake_path(GET LONGHAUL_OLD_CUDA_DIR PARENT_PATH toolkits)
find_program(LONGHAUL_CLANG NAMES clang++-19 clang++)
target_compile_definitions(
  compat_test PRIVATE LONGHAUL_CLANG="${LONGHAUL_CLANG}" LONGHAUL_NVRTC="${LONGHAUL_NVRTC}"
                      LONGHAUL_OLD_CUDA_DIR="${LONGHAUL_OLD_CUDA_DIR}" LONGHAUL_TOOLKITS_DIR="${toolkits}"
                      LONGHAUL_REQUIRE_COMPILERS=$<BOOL:${LONGHAUL_REQUIRE_COMPILERS}>)
