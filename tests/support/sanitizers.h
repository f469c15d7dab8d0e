// Which sanitizers this is built with. Each brings a malloc, and reserves terabytes of addresses.
#pragma once

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER
#endif
#if __has_feature(thread_sanitizer)
#define HAS_THREAD_SANITIZER
#endif
#endif

#if defined(__SANITIZE_THREAD__) && !defined(HAS_THREAD_SANITIZER)
#define HAS_THREAD_SANITIZER
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(HAS_ADDRESS_SANITIZER) || defined(HAS_THREAD_SANITIZER)
#define HAS_SANITIZER_MALLOC
#endif
