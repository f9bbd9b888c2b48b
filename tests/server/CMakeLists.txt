hone_test(server_test SOURCES *.cc DEPS hone_server hone_cpu_device)
