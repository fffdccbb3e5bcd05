// Self-checking programs in which work waits on the device. The command line and the variables are those of
// ordering.cu.
#include "main.cuh"
#include "wait_cases.cuh"
#include "wait_generator.cuh"

int main(int count, char** arguments) { return run_main(count, arguments, run_waiting_seed); }
