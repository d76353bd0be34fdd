/* When preloaded, has libibverbs list its devices backwards, as another host's might. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

void** ibv_get_device_list(int* count) {
  void** (*real)(int*) = NULL;
  *(void**)&real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_get_device_list");
  int length = 0;
  void** devices = real(&length);
  for (int front = 0, back = length - 1; front < back; ++front, --back) {
    void* device = devices[front];
    devices[front] = devices[back];
    devices[back] = device;
  }
  if (count != NULL) *count = length;
  printf("reversed %d devices\n", length);
  return devices;
}
