#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cpu_driver/task.h"
#include "driver/cuda_api.h"
#include "interpreter/module.h"

namespace longhaul::cpu_driver {

// What the program has set.
using Attributes = std::map<CUfunction_attribute, int>;

struct Library;

// A CUkernel: a library's kernel, in no context.
struct LibraryKernel {
  Library* library = nullptr;
  const interpreter::Kernel* code = nullptr;
  std::size_t index = 0;  // Among the library's kernels, and among the functions of each of its modules.
  std::map<CUdevice, Attributes> attributes;
};

struct Module;

struct Function {
  Module* module = nullptr;
  const interpreter::Kernel* code = nullptr;
  LibraryKernel* origin = nullptr;  // Null unless the module is a library's.
  Attributes attributes;            // These override the origin's.
  bool loaded = false;
};

// Code and variables in one context.
struct Module {
  std::uint64_t context_id = 0;
  std::shared_ptr<FaultDomain> domain;
  std::shared_ptr<interpreter::LoadedModule> code;
  const Library* library = nullptr;
  std::vector<std::shared_ptr<Function>> functions;
  bool has_loaded_function = false;
};

// Becomes a Module in each context that uses it.
struct Library {
  // Answers questions that name no context, and is also the code of the first Module.
  std::shared_ptr<interpreter::LoadedModule> code;
  bool code_in_use = false;
  std::vector<std::shared_ptr<LibraryKernel>> kernels;
  std::map<std::uint64_t, std::weak_ptr<Module>> modules;  // By context id.
};

// The library's module in the current context, loaded if need be.
std::shared_ptr<Module> module_of(Library& library);

// Loading is lazy. The first function that a module is asked for has come with the module, and each other one
// is loaded at its first use.
void load_function(Function& function);

// For the calls that take a CUkernel in place of a CUfunction: launches and occupancy. It loads the function.
std::shared_ptr<Function> function_or_kernel(CUfunction handle);

int attribute_of(const Function& function, CUfunction_attribute attribute);

void unload_modules_of(std::uint64_t context_id);

}  // namespace longhaul::cpu_driver
