hone_library(hone_worker DEPS hone_plan hone_trial_proto)
hone_library(hone_cpu_device FOLDERS cpu DEPS hone_worker hone_cpu hone_cpu_jit)
hone_library(hone_gpu_device FOLDERS gpu DEPS hone_worker hone_gpu hone_cpu_jit)
hone_library(hone_devices FOLDERS devices DEPS hone_cpu_device hone_gpu_device)
