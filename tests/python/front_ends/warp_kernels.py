import warp as wp
from common import START, STEPS, show


@wp.kernel
def churn(values: wp.array(dtype=float), steps: int):
    i = wp.tid()
    x = values[i]
    for _ in range(steps):
        x = 3.9 * x - 3.9 * x * x
    values[i] = x


if "longhaul CPU device" in wp.get_device("cuda").name:
    # Warp allocates and copies with NVIDIA's runtime, which does not run there.
    import driver_calls as driver

    driver.start()
    pointer = driver.upload()
    values = wp.array(ptr=pointer.value, dtype=float, shape=len(START), device="cuda")
    wp.launch(churn, len(START), [values, STEPS], device="cuda")
    show("churn", driver.download(pointer))
else:
    values = wp.array(START, device="cuda")
    wp.launch(churn, len(START), [values, STEPS], device="cuda")
    show("churn", values.numpy())
