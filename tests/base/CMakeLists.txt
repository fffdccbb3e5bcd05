longhaul_test(base longhaul_base nlohmann_json::nlohmann_json)
