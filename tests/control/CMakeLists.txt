longhaul_test(control longhaul_control)

add_dependencies(control_test product)
longhaul_python_test(control ENVIRONMENT LONGHAUL=$<TARGET_FILE:longhaul>)
