/* SPDX-License-Identifier: BSD-2-Clause */
/* Applying a macro to each of the arguments in a row of calls.def. */
#ifndef HMEM_MPI_EACH_H
#define HMEM_MPI_EACH_H

/* clang-format off */

/* EACH(f, a, b, c) is f(a), f(b), f(c), and ALL(f, a, b, c) is f(a) && f(b) && f(c). */
#define JOIN1(f, by, a) f(a)
#define JOIN2(f, by, a, ...) f(a) by() JOIN1(f, by, __VA_ARGS__)
#define JOIN3(f, by, a, ...) f(a) by() JOIN2(f, by, __VA_ARGS__)
#define JOIN4(f, by, a, ...) f(a) by() JOIN3(f, by, __VA_ARGS__)
#define JOIN5(f, by, a, ...) f(a) by() JOIN4(f, by, __VA_ARGS__)
#define JOIN6(f, by, a, ...) f(a) by() JOIN5(f, by, __VA_ARGS__)
#define JOIN7(f, by, a, ...) f(a) by() JOIN6(f, by, __VA_ARGS__)
#define JOIN8(f, by, a, ...) f(a) by() JOIN7(f, by, __VA_ARGS__)
#define JOIN9(f, by, a, ...) f(a) by() JOIN8(f, by, __VA_ARGS__)
#define JOIN10(f, by, a, ...) f(a) by() JOIN9(f, by, __VA_ARGS__)
#define JOIN11(f, by, a, ...) f(a) by() JOIN10(f, by, __VA_ARGS__)
#define JOIN12(f, by, a, ...) f(a) by() JOIN11(f, by, __VA_ARGS__)
#define JOIN13(f, by, a, ...) f(a) by() JOIN12(f, by, __VA_ARGS__)
#define FOURTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, ...) n
#define COUNT_OF(...) FOURTEENTH(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define PASTE(a, b) a##b
#define JOIN(count) PASTE(JOIN, count)
#define COMMA() ,
#define AND() &&
#define EACH(f, ...) JOIN(COUNT_OF(__VA_ARGS__))(f, COMMA, __VA_ARGS__)
#define ALL(f, ...) JOIN(COUNT_OF(__VA_ARGS__))(f, AND, __VA_ARGS__)

/* clang-format on */

#endif
