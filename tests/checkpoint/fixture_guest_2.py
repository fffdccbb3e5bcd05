"""The program of the committed checkpoint of version 2. Neither its calls nor its reads may ever change."""

import os
import time

import script_guest as gpu

early = int.from_bytes(os.urandom(4), "little")
gpu.start()
kernel = gpu.function(gpu.load())
gpu.send(early)
late = int(time.time())
gpu.send(late)
gpu.send(5)
gpu.fold(kernel, 3)
print(early, late, gpu.receive())
gpu.fold(kernel, 1000)
print(gpu.receive())
