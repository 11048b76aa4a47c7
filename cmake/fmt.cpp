// fmt's out-of-line half, compiled once. Header-only, it would add seconds to every file that formats.
#include <fmt/format-inl.h>

template std::locale fmt::locale_ref::get<std::locale>() const;
template char fmt::detail::decimal_point_impl<char>(fmt::locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(fmt::locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
