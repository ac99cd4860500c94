/* The normal distribution and Student's. */
#include "results/stats/stats.h"

#define FRACTION_TERMS_MAX 1000

double normal_tails(double z) {
    return erfc(z * M_SQRT1_2);
}

/* The regularized incomplete beta function, by its continued fraction (Abramowitz and Stegun,
 * 26.5.8), which converges quickly if `x` is below the mean. */
static double incomplete_beta(double x, double a, double b) {
    double value = 1, upper = 1, lower = 0;
    for (int i = 1; i < FRACTION_TERMS_MAX && fabs(upper * lower - 1) > 1e-13; i++) {
        double m = floor(i / 2.0);
        double term = (i % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / (a + i - 1) / (a + i);
        lower = 1 / (1 + term * lower);
        upper = 1 + term / upper;
        value *= upper * lower;
    }
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / a / value;
}

double student_tails(double t, double degrees) {
    double x = degrees / (degrees + t * t), a = degrees / 2;
    return x < (a + 1) / (a + 2.5) ? incomplete_beta(x, a, 0.5)
                                   : 1 - incomplete_beta(1 - x, 0.5, a);
}

/* It searches the logarithm, since the answer is huge if the degrees of freedom are few. */
double student_critical(double level, double degrees) {
    double low = -30, high = 60;
    while (high - low > 1e-11) {
        double middle = (low + high) / 2, t = exp(middle);
        double tails = isinf(degrees) ? normal_tails(t) : student_tails(t, degrees);
        *(tails > level ? &low : &high) = middle;
    }
    return exp(high);
}

double normal_critical(double level) {
    return student_critical(level, INFINITY);
}
