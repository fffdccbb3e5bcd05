import taichi as ti
from common import START, STEPS, show

ti.init(arch=ti.cuda, enable_fallback=False, device_memory_GB=0.25)
values = ti.field(ti.f32, len(START))


@ti.kernel
def churn(steps: ti.i32):
    for i in values:
        x = values[i]
        for _ in range(steps):
            x = 3.9 * x - 3.9 * x * x
        values[i] = x


values.from_numpy(START)
churn(STEPS)
show("churn", values.to_numpy())
