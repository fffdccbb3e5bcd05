longhaul_test(base longhaul_base)
