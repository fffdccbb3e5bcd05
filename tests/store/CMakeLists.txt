longhaul_test(store longhaul_store)
