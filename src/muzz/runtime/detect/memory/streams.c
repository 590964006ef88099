/* libc's functions for streams and formats, with checks of the memory that they are given. */
#ifdef MUZZ_FAST
#include "checked.h"

#include <stdarg.h>
#include <sys/types.h>

/* Closing a stream frees it. */
static void uses(const void *stream) { reads(stream, 1); }

#define READS_STREAM(name)                                                                         \
  CHECKED(size_t, name, void *to, size_t size, size_t count, void *stream) {                       \
    uses(stream);                                                                                  \
    count = LIBC(name)(to, size, count, stream);                                                   \
    return writes(to, size * count), count;                                                        \
  }
READS_STREAM(fread)
READS_STREAM(fread_unlocked)

#define WRITES_STREAM(name)                                                                        \
  CHECKED(size_t, name, const void *from, size_t size, size_t count, void *stream) {               \
    uses(stream);                                                                                  \
    reads(from, size *count);                                                                      \
    return LIBC(name)(from, size, count, stream);                                                  \
  }
WRITES_STREAM(fwrite)
WRITES_STREAM(fwrite_unlocked)

CHECKED(char *, fgets, char *to, int size, void *stream) {
  uses(stream);
  char *line = LIBC(fgets)(to, size, stream);
  if (line) wrote_string(line);
  return line;
}

CHECKED(int, fputs, const char *text, void *stream) {
  uses(stream);
  return reads_string(text), LIBC(fputs)(text, stream);
}

CHECKED(int, fputc, int byte, void *stream) { return uses(stream), LIBC(fputc)(byte, stream); }
CHECKED(int, fgetc, void *stream) { return uses(stream), LIBC(fgetc)(stream); }
CHECKED(int, fflush, void *stream) { return uses(stream), LIBC(fflush)(stream); }
CHECKED(int, fclose, void *stream) { return uses(stream), LIBC(fclose)(stream); }
CHECKED(int, puts, const char *text) { return reads_string(text), LIBC(puts)(text); }

/* ---- Formats ---- */

static bool is_in(char letter, const char *set) {
  while (*set && *set != letter) set++;
  return *set;
}

static size_t read_digits(const char **format) {
  size_t number = 0;
  for (; **format >= '0' && **format <= '9'; ++*format) number = number * 10 + (**format - '0');
  return number;
}

/* The size of the integer that a length modifier names. `L` makes it that of a long double. */
static size_t read_length(const char **format) {
  size_t size = sizeof(int);
  for (; is_in(**format, "hlLqjzZt"); ++*format)
    size = **format == 'h' ? size / 2 : **format == 'L' ? sizeof(long double) : sizeof(long);
  return size;
}

/* Gives up at a conversion that it does not know, and at numbered arguments. */
static void check_printed(const char *format, va_list given) {
  if (!format) return;
  reads_string(format);
  va_list list;
  va_copy(list, given);
  while (*format) {
    if (*format++ != '%') continue;
    while (is_in(*format, "-+ #0'I")) format++;
    if (*format == '*') format++, (void)va_arg(list, int);
    read_digits(&format);
    size_t limit = SIZE_MAX;
    if (*format == '.' && *++format == '*') {
      int precision = va_arg(list, int);
      format++;
      if (precision >= 0) limit = precision;
    } else if (format[-1] == '.') {
      limit = read_digits(&format);
    }
    size_t size = read_length(&format);
    char conversion = *format++;
    if (is_in(conversion, "sn")) {
      const char *pointer = va_arg(list, const char *);
      if (conversion == 'n') writes(pointer, size);
      if (conversion == 's' && pointer && size == sizeof(int))
        muzz_check_string(pointer, limit, false);
    } else if (is_in(conversion, "diouxXcp")) {
      (void)va_arg(list, long);
    } else if (is_in(conversion, "eEfFgGaA")) {
      if (size == sizeof(long double)) (void)va_arg(list, long double);
      if (size != sizeof(long double)) (void)va_arg(list, double);
    } else if (!is_in(conversion, "%m")) {
      break;
    }
  }
  va_end(list);
}

/* Checks where the first `count` conversions have put their values. */
static void check_scanned(const char *format, va_list list, int count) {
  while (count > 0 && *format) {
    if (*format++ != '%') continue;
    bool assigns = *format != '*';
    format += !assigns;
    size_t width = read_digits(&format), size = read_length(&format);
    char conversion = *format++;
    if (conversion == '%') continue;
    if (!is_in(conversion, "diouxXeEfFgGaApcs[n")) break;
    if (conversion == '[') {
      /* A bracket at the beginning is a member of the set. */
      format += 1 + (*format == '^');
      while (*format && *format++ != ']') continue;
    }
    if (!assigns) continue;
    char *pointer = va_arg(list, char *);
    count -= conversion != 'n';
    if (is_in(conversion, "s["))
      wrote_string(pointer);
    else if (conversion == 'c')
      writes(pointer, width ?: 1);
    else if (size <= sizeof(long))
      writes(pointer, conversion == 'p' ? sizeof(void *) : size);
  }
}

CHECKED(int, vfprintf, void *stream, const char *format, va_list list) {
  uses(stream);
  check_printed(format, list);
  return LIBC(vfprintf)(stream, format, list);
}

CHECKED(int, vprintf, const char *format, va_list list) {
  return check_printed(format, list), LIBC(vprintf)(format, list);
}

CHECKED(int, vdprintf, int fd, const char *format, va_list list) {
  return check_printed(format, list), LIBC(vdprintf)(fd, format, list);
}

CHECKED(int, vasprintf, char **to, const char *format, va_list list) {
  return check_printed(format, list), LIBC(vasprintf)(to, format, list);
}

CHECKED(int, vsnprintf, char *to, size_t size, const char *format, va_list list) {
  check_printed(format, list);
  int length = LIBC(vsnprintf)(to, size, format, list);
  if (length >= 0) writes(to, (size_t)length < size ? (size_t)length + 1 : size);
  return length;
}

/* It is measured first, because an overflow on the stack would destroy the way back. */
CHECKED(int, vsprintf, char *to, const char *format, va_list list) {
  va_list copy;
  va_copy(copy, list);
  int length = checked_vsnprintf(NULL, 0, format, copy);
  va_end(copy);
  if (length >= 0) writes(to, (size_t)length + 1);
  return LIBC(vsprintf)(to, format, list);
}

#define LIST(...) __VA_ARGS__
/* Defines `name` by way of the function that takes its last arguments as a va_list. */
#define VARIADIC(name, inner, parameters, ...)                                                     \
  REPLACED(int, name, LIST parameters, ...) {                                                      \
    va_list list;                                                                                  \
    va_start(list, format);                                                                        \
    int result = checked_##inner(__VA_ARGS__, list);                                               \
    va_end(list);                                                                                  \
    return result;                                                                                 \
  }
/* clang-format off */
VARIADIC(printf, vprintf, (const char *format), format)
VARIADIC(fprintf, vfprintf, (void *stream, const char *format), stream, format)
VARIADIC(dprintf, vdprintf, (int fd, const char *format), fd, format)
VARIADIC(asprintf, vasprintf, (char **to, const char *format), to, format)
VARIADIC(sprintf, vsprintf, (char *to, const char *format), to, format)
VARIADIC(snprintf, vsnprintf, (char *to, size_t size, const char *format), to, size, format)
/* clang-format on */

/* `source` is a string or a stream, and `check` is how to check it. */
#define SCANS(prefix, name, check)                                                                 \
  CHECKED(int, prefix##v##name, const char *source, const char *format, va_list list) {            \
    check(source);                                                                                 \
    va_list copy;                                                                                  \
    va_copy(copy, list);                                                                           \
    int count = LIBC(prefix##v##name)(source, format, list);                                       \
    check_scanned(format, copy, count);                                                            \
    va_end(copy);                                                                                  \
    return count;                                                                                  \
  }                                                                                                \
  VARIADIC(prefix##name, prefix##v##name, (const char *source, const char *format), source, format)
/* glibc's headers choose one of these names by the version of the language. */
SCANS(__isoc99_, sscanf, reads_string)
SCANS(__isoc23_, sscanf, reads_string)
SCANS(__isoc99_, fscanf, uses)
SCANS(__isoc23_, fscanf, uses)
#endif
