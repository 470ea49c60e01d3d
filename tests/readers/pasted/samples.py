"""Reports in the layouts that the tools print, for made-up machines."""


def collect_env(torch="1.5.1", cuda="10.2", available="No", gpu="Tesla T4", driver="418.87.01", libraries=""):
    return f"""Collecting environment information...
PyTorch version: {torch}
Is debug build: No
CUDA used to build PyTorch: {cuda}
ROCM used to build PyTorch: N/A

OS: Ubuntu 18.04.4 LTS (x86_64)
GCC version: (Ubuntu 7.5.0-3ubuntu1~18.04) 7.5.0

Python version: 3.9.7 (default, Sep 16 2021, 13:09:58)  [GCC 7.5.0] (64-bit runtime)
Is CUDA available: {available}
CUDA runtime version: Could not collect
GPU models and configuration: {f"GPU 0: {gpu}" if gpu else "Could not collect"}
Nvidia driver version: {driver or "Could not collect"}
cuDNN version: Probably one of the following:
/usr/lib/x86_64-linux-gnu/libcudnn.so.7.6.5

Versions of relevant libraries:
[pip3] numpy==1.21.5
[pip3] torch=={torch}
{libraries}
"""


def nvidia_smi(gpu="Tesla T4", driver="535.104.05", cuda="12.2", mode="Off"):
    return f"""+-----------------------------------------------------------------------------+
| NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: {cuda}     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  {gpu:<19} {mode}  | 00000000:00:04.0 Off |                    0 |
| N/A   38C    P0    27W /  70W |      0MiB / 15109MiB |      0%      Default |
+-------------------------------+----------------------+----------------------+
| Processes:                                                                  |
|    0   N/A  N/A      1234      G   /usr/lib/xorg/Xorg                  4MiB |
+-----------------------------------------------------------------------------+
"""


def pip_list(*pins):
    rows = (f"{name:<30} {version}\n" for name, version in (pin.split("==") for pin in pins))
    return "Package                        Version\n------------------------------ -------\n" + "".join(rows)


def jax_info(devices="jax.devices (1 total, 1 local): [CpuDevice(id=0)]", version="0.4.30"):
    return f"""jax:    {version}
jaxlib: {version}
numpy:  1.26.4
python: 3.10.12 (main, Sep 11 2024, 15:47:36) [GCC 11.4.0]
{devices}
process_count: 1
platform: uname_result(system='Linux', node='secret-host', release='6.8.0', version='#18 SMP', machine='x86_64')
"""


def sb3_info(torch="2.3.1+cu121", gpu="True", gymnasium="0.29.1", bullet="- "):
    lines = [
        "OS: Windows-10-10.0.22631-SP0 10.0.22631",
        "Python: 3.11.4",
        "Stable-Baselines3: 2.3.2",
        f"PyTorch: {torch}",
        f"GPU Enabled: {gpu}",
        "Numpy: 1.26.4",
        "Cloudpickle: 3.0.0",
        f"Gymnasium: {gymnasium}",
    ]
    return "".join(f"{bullet}{line}\n" for line in lines)
