# Python cannot load AddressSanitizer's runtime late.
if(NOT LONGHAUL_SANITIZE)
  longhaul_python_test(python_api ENVIRONMENT LONGHAUL=$<TARGET_FILE:longhaul>
                                              PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/control)
endif()
