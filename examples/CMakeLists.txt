foreach(name render voxel_eigen)
  longhaul_cuda_object(object examples/${name} ${name}.cu DEPENDS example.cuh)
  longhaul_link_program(examples/${name} longhaul::longhaul ${object})
endforeach()

longhaul_cuda_object(object examples/digit_sum digit_sum.cu DEPENDS digit_sum.hpp)
longhaul_link_program(examples/digit_sum longhaul::longhaul ${object})

# For CPU ranks. To give them GPUs, compile it with `nvcc -ccbin mpicxx -DWITH_MPI`.
file(CONFIGURE OUTPUT digit_sum_mpi.cpp CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/digit_sum.cu\"\n")
add_executable(digit_sum_mpi ${CMAKE_CURRENT_BINARY_DIR}/digit_sum_mpi.cpp)
set_target_properties(digit_sum_mpi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(digit_sum_mpi PRIVATE WITH_MPI)
target_link_libraries(digit_sum_mpi PRIVATE longhaul::mpi)
longhaul_warnings(digit_sum_mpi)
