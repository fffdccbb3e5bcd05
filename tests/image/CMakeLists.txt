longhaul_test(image longhaul_image longhaul_platform)
if(LONGHAUL_CUDA)
  longhaul_cuda_program(tests/linked_program linked_main.cu STATIC_RUNTIME
                        FLAGS -rdc=true ${CMAKE_CURRENT_SOURCE_DIR}/linked_part.cu DEPENDS linked_part.cu)
  add_dependencies(image_test tests_linked_program workloads_sqrt_sum)
endif()
