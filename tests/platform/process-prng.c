/* Wine 8 lacks ProcessPrng, without which no Rust program starts. */
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG length); /* RtlGenRandom */

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length) {
  return length <= MAXDWORD && SystemFunction036(buffer, (ULONG)length);
}
