/* The functions of libm that kernels call, for NVIDIA's GPUs. The build makes LLVM bitcode of them.
   They are good to a few units in the last place, except for pow of float64, whose error grows with
   the result's logarithm, and for angles, which lose what a rounded 2 pi does. */
#include <stdbool.h>
#include <stdint.h>

static const double kLn2High = 0x1.62e42feep-1; /* short, so that its multiples are exact */
static const double kLn2Low = 0x1.a39ef35793c76p-33;
static const double kPi = 0x1.921fb54442d18p1;

static double Abs(double x) { return __builtin_fabs(x); }
static double Signed(double size, double x) { return __builtin_copysign(size, x); }
static double Root(double x) { return __builtin_sqrt(x); }

static double FromBits(uint64_t bits) {
  double x;
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}

static uint64_t BitsOf(double x) {
  uint64_t bits;
  __builtin_memcpy(&bits, &x, sizeof x);
  return bits;
}

static double TimesPowerOfTwo(double x, int64_t n) {
  return x * FromBits((uint64_t)(n / 2 + 1023) << 52) *
         FromBits((uint64_t)(n - n / 2 + 1023) << 52);
}

/* The least n for which a positive x is below 2^(n + 1). */
static int64_t ExponentOf(double x) {
  return x < 0x1p-1022 ? (int64_t)(BitsOf(x * 0x1p54) >> 52) - 1077
                       : (int64_t)(BitsOf(x) >> 52) - 1023;
}

/* exp(r) - 1, for an r of at most 1/2. */
static double SmallExpm1(double r) {
  double sum = 0;
  for (int n = 16; n > 0; --n) sum = (1 + sum) * r * (1.0 / n);
  return sum;
}

/* s + sign s^3 / 3 + s^5 / 5 and so on, for an s of at most 0.2. */
static double OddSeries(double s, double sign) {
  double sum = 0;
  for (int n = 25; n > 1; n -= 2) sum = (1.0 / n + sum) * sign * s * s;
  return s + s * sum;
}

double exp(double x) {
  if (!(Abs(x) < 746)) return x < 0 ? 0 : x * 0x1p1023;
  const double n = __builtin_rint(x / (kLn2High + kLn2Low));
  return TimesPowerOfTwo(1 + SmallExpm1(x - n * kLn2High - n * kLn2Low), (int64_t)n);
}

double log(double x) {
  if (!(x > 0 && x < __builtin_inf())) return x == 0 ? -__builtin_inf() : Root(x);
  int64_t n = ExponentOf(x);
  if (TimesPowerOfTwo(x, -n) > Root(2)) ++n;
  const double m = TimesPowerOfTwo(x, -n);
  return (double)n * kLn2High + (2 * OddSeries((m - 1) / (m + 1), 1) + (double)n * kLn2Low);
}

static double Log1p(double x) { return Abs(x) < 0.3 ? 2 * OddSeries(x / (2 + x), 1) : log(1 + x); }

double pow(double x, double y) {
  if (x == 1 || y == 0) return 1;
  const bool is_whole = __builtin_floor(y) == y;
  const bool is_odd = is_whole && __builtin_floor(y / 2) != y / 2;
  if (x < 0 && x > -__builtin_inf() && !is_whole) return Root(x);
  double size = 1;
  if (is_whole && y > 0 && y <= 64) {
    /* Exact where the result is a whole number that a float64 holds. */
    double factor = Abs(x);
    for (int bits = (int)y; bits > 0; bits /= 2, factor *= factor) size *= bits % 2 ? factor : 1;
  } else if (Abs(x) != 1) {
    size = exp(y * log(Abs(x)));
  }
  return is_odd ? Signed(size, x) : size;
}

float powf(float x, float y) { return (float)pow(x, y); }

/* Long division, whose subtractions are exact. */
double fmod(double x, double y) {
  double rest = Abs(x);
  if (!(rest < __builtin_inf() && Abs(y) > 0)) return __builtin_nan("");
  while (rest >= Abs(y)) {
    const int64_t shift = ExponentOf(rest) - ExponentOf(Abs(y));
    const double multiple = TimesPowerOfTwo(Abs(y), shift > 2000 ? 2000 : shift);
    rest -= multiple <= rest ? multiple : multiple / 2;
  }
  return Signed(rest, x);
}

float fmodf(float x, float y) { return (float)fmod(x, y); }

/* A series of positive terms, times exp(-x^2). */
double erf(double x) {
  if (Abs(x) > 6) return Signed(1, x);
  double sum = 1;
  for (int n = 12 + (int)(Abs(x) < 6 ? 18 * Abs(x) : 108); n > 0; --n)
    sum = 1 + sum * 2 * x * x / (2 * n + 1);
  const double value = 2 / Root(kPi) * x * exp(-x * x) * sum;
  return Abs(value) > 1 ? Signed(1, x) : value;
}

double atan(double x) {
  double s = Abs(x) > 1 ? 1 / Abs(x) : Abs(x);
  /* Each step halves the angle. */
  for (int step = 0; step < 2; ++step) s /= 1 + Root(1 + s * s);
  const double angle = s < 0x1p-500 && Abs(x) <= 1 ? Abs(x) : 4 * OddSeries(s, -1);
  return Signed(Abs(x) > 1 ? kPi / 2 - angle : angle, x);
}

double asin(double x) { return atan(x / Root((1 - x) * (1 + x))); }
double acos(double x) { return 2 * atan(Root((1 - x) / (1 + x))); }

double cosh(double x) {
  const double half = exp(Abs(x) / 2);
  return half * (half / 2) + 0.5 / half / half;
}

double sinh(double x) {
  if (Abs(x) < 0.5) return Signed((SmallExpm1(x) - SmallExpm1(-x)) / 2, x);
  const double half = exp(Abs(x) / 2);
  return Signed(half * (half / 2) - 0.5 / half / half, x);
}

double asinh(double x) {
  const double size = Abs(x);
  return Signed(size > 0x1p30 ? log(size) + (kLn2High + kLn2Low)
                              : Log1p(size + x * x / (1 + Root(1 + x * x))),
                x);
}

double acosh(double x) {
  return x > 0x1p30 ? log(x) + (kLn2High + kLn2Low) : Log1p(x - 1 + Root(x - 1) * Root(x + 1));
}

double atanh(double x) { return Signed(Log1p(2 * Abs(x) / (1 - Abs(x))) / 2, x); }

/* Kernels call these three only for huge angles. */
static double Wave(double x, int first) {
  const double r = fmod(x, 2 * kPi);
  double sum = 1;
  for (int n = 44 + first; n > 1; n -= 2) sum = 1 - sum * r * r / (n * (n - 1));
  return first == 1 ? r * sum : sum;
}

double sin(double x) { return Wave(x, 1); }
double cos(double x) { return Wave(x, 0); }
double tan(double x) { return sin(x) / cos(x); }
