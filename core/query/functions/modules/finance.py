"""Loans, discounting, bonds and options."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

from towline.core.query.functions.declaring import (
    Array,
    AtMost,
    Labels,
    Module,
    NotNegative,
    Numbers,
    Range,
    WholeDecimal,
)
from towline.core.query.functions.helpers import elapsed, payback, root
from towline.core.query.functions.libraries import np, npf, optimize, special, stats
from towline.core.query.functions.model import Undefined

module = Module(
    "finance",
    "Loans, annuities, discounting, returns and options. Rates are fractions per period (5% is 0.05); "
    "money paid out is negative.",
)

Rate = Annotated[float, Range(-0.999999, 1000)]
ExactRate = Annotated[Decimal, Range(-0.999999, 1000)]
CashFlows = Annotated[Numbers, AtMost(100_000)]
When = Literal["end", "begin"]
Period = Annotated[int, Range(1, 100_000)]
PeriodsPerYear = Annotated[WholeDecimal, Range(1, 100_000)]


@dataclass
class AmortizationResult:
    interest: Array
    principal: Array
    balance: Array


class _Option:
    """The terms that the Black-Scholes formulas share."""

    def __init__(
        self, spot: float, strike: float, time: float, rate: float, volatility: float, dividend_yield: float
    ) -> None:
        drift = (rate - dividend_yield + volatility**2 / 2) * time
        self.d1 = (np.log(spot / strike) + drift) / (volatility * np.sqrt(time))
        self.d2 = self.d1 - volatility * np.sqrt(time)
        self.held = spot * np.exp(-dividend_yield * time)
        self.paid = strike * np.exp(-rate * time)
        # Not `rate * self.paid`: another order of multiplying changes the last digit of stored answers.
        self.interest = rate * strike * np.exp(-rate * time)
        self.dividends = dividend_yield * spot * np.exp(-dividend_yield * time)
        self.decay = -self.held * stats.norm.pdf(self.d1) * volatility / (2 * np.sqrt(time))
        self.call_price = self.held * special.ndtr(self.d1) - self.paid * special.ndtr(self.d2)


def _periods(rate: float, pmt: float, pv: float, fv: float, when: Any) -> float:
    return np.float64(npf.nper(rate, pmt, pv, fv, when) if rate else -(pv + fv) / pmt)


def _every_payment(nper: int) -> Any:
    return np.arange(1, nper + 1)


def _payments_between(start: int, end: int) -> Any:
    return np.arange(start, end + 1)


@module.function("monthly payment", "loan payment", "mortgage", "instalment", "installment", "emi")
def pmt(rate: Rate, nper: float, pv: float, fv: float = 0, when: When = "end") -> float:
    """Payment each period on a loan or mortgage; negative for a positive pv."""
    return float(npf.pmt(rate, nper, pv, fv, when))


@module.function()
def ipmt(rate: Rate, per: Period, nper: float, pv: float, fv: float = 0, when: When = "end") -> float:
    """Interest part of one loan payment."""
    if not (per <= nper):
        raise Undefined("it needs per <= nper")
    return float(npf.ipmt(rate, per, nper, pv, fv, when))


@module.function()
def ppmt(rate: Rate, per: Period, nper: float, pv: float, fv: float = 0, when: When = "end") -> float:
    """Principal part of one loan payment."""
    if not (per <= nper):
        raise Undefined("it needs per <= nper")
    return float(npf.ppmt(rate, per, nper, pv, fv, when))


@module.function("future value", "savings grow")
def fv(rate: Rate, nper: float, pmt: float, pv: float = 0, when: When = "end") -> float:
    """Future value of savings or an annuity; deposits (pmt, pv) are negative."""
    return float(npf.fv(rate, nper, pmt, pv, when))


@module.function("present value", "discount")
def pv(rate: Rate, nper: float, pmt: float, fv: float = 0, when: When = "end") -> float:
    """Present value of an annuity or, with pmt 0, of one sum; negative for money to be received."""
    return float(npf.pv(rate, nper, pmt, fv, when))


@module.function("months to pay off")
def nper(rate: Rate, pmt: float, pv: float, fv: float = 0, when: When = "end") -> float:
    """Number of payments that pay off a loan or reach a target; pmt is negative for a positive pv."""
    periods = _periods(rate, pmt, pv, fv, when)
    if not (periods >= 0):
        raise Undefined("the payments never reach it")
    return float(periods)


@module.function()
def rate(nper: float, pmt: float, pv: float, fv: float = 0, when: When = "end", guess: float = 0.1) -> float:
    """Interest rate per period of a loan or annuity; pmt is negative for a positive pv."""
    return float(npf.rate(nper, pmt, pv, fv, when, guess, tol=1e-12, maxiter=500))


@module.function("net present value")
def npv(rate: Rate, cash_flows: CashFlows) -> float:
    """Net present value; the first cash flow is at time zero and, unlike in Excel, is not discounted."""
    return float(npf.npv(rate, cash_flows))


@module.function("internal rate of return")
def irr(cash_flows: Annotated[Numbers, AtMost(600)]) -> float:
    """Internal rate of return per period; of several, the one nearest zero."""
    return float(npf.irr(cash_flows))


@module.function()
def mirr(cash_flows: CashFlows, finance_rate: float, reinvest_rate: float) -> float:
    """Modified internal rate of return."""
    return float(npf.mirr(cash_flows, finance_rate, reinvest_rate))


@module.function()
def xnpv(rate: Rate, cash_flows: CashFlows, dates: Annotated[Labels, AtMost(10_000)]) -> float:
    """Net present value of dated cash flows at an annual rate."""
    return float(np.sum(cash_flows / (1 + rate) ** (elapsed(dates) / 365)))


@module.function()
def xirr(cash_flows: CashFlows, dates: Annotated[Labels, AtMost(10_000)], guess: float = 0.1) -> float:
    """Annual internal rate of return of dated cash flows."""
    return root(cash_flows, elapsed(dates) / 365, guess)


@module.function("repayment schedule")
def amortization(rate: Rate, nper: Annotated[int, Range(1, 2400)], pv: float) -> AmortizationResult:
    """Loan schedule: interest, principal and balance of every period."""
    every_payment = _every_payment(nper)
    return AmortizationResult(
        interest=npf.ipmt(rate, every_payment, nper, pv),
        principal=npf.ppmt(rate, every_payment, nper, pv),
        balance=-npf.fv(rate, every_payment, npf.pmt(rate, nper, pv), pv),
    )


@module.function("loan interest")
def total_interest(rate: Rate, nper: float, pv: float) -> float:
    """Interest paid over the life of a loan."""
    return float(-npf.pmt(rate, nper, pv) * nper - pv)


@module.function()
def loan_balance(rate: Rate, per: Period, nper: float, pv: float) -> float:
    """What is still owed after some payments."""
    if not (per <= nper):
        raise Undefined("it needs per <= nper")
    return float(-npf.fv(rate, per, npf.pmt(rate, nper, pv), pv))


@module.function("payback")
def payback_period(cash_flows: CashFlows) -> float:
    """Periods, with a fraction, until cash flows have repaid the outlay at time zero."""
    return payback(cash_flows)


@module.function()
def discounted_payback_period(rate: Rate, cash_flows: CashFlows) -> float:
    """Periods, with a fraction, until discounted cash flows have repaid the outlay."""
    return payback(cash_flows / (1 + rate) ** np.arange(cash_flows.size))


@module.function()
def profitability_index(rate: Rate, cash_flows: CashFlows) -> float:
    """Present value of later cash flows per unit of outlay."""
    if not (cash_flows[0] < 0):
        raise Undefined("it needs cash_flows[0] < 0")
    return float(1 - npf.npv(rate, cash_flows) / cash_flows[0])


@module.function()
def equivalent_annual_annuity(rate: Rate, cash_flows: CashFlows) -> float:
    """Level payment worth the same as a project's cash flows."""
    return float(-npf.pmt(rate, cash_flows.size - 1, npf.npv(rate, cash_flows)))


@module.function("compound interest")
def compound_amount(
    principal: Decimal,
    rate: ExactRate,
    time: Annotated[Decimal, Range(0)],
    periods_per_year: PeriodsPerYear = Decimal(1),
) -> Decimal:
    """Balance with compound interest at an annual rate, after time in years."""
    return principal * (1 + rate / periods_per_year) ** (periods_per_year * time)


@module.function()
def continuous_amount(principal: float, rate: Rate, time: NotNegative) -> float:
    """Balance with continuous compounding."""
    return float(principal * np.exp(rate * time))


@module.function()
def simple_interest(principal: Decimal, rate: ExactRate, time: Annotated[Decimal, Range(0)]) -> Decimal:
    """Interest without compounding."""
    return principal * rate * time


@module.function()
def effective_rate(rate: ExactRate, periods_per_year: PeriodsPerYear) -> Decimal:
    """Effective annual rate (APY) from a nominal rate (APR)."""
    return (1 + rate / periods_per_year) ** periods_per_year - 1


@module.function()
def nominal_rate(rate: ExactRate, periods_per_year: PeriodsPerYear) -> Decimal:
    """Nominal annual rate from an effective one."""
    return ((1 + rate) ** (1 / periods_per_year) - 1) * periods_per_year


@module.function("inflation")
def real_rate(rate: ExactRate, inflation: Decimal) -> Decimal:
    """Rate after inflation."""
    return (1 + rate) / (1 + inflation) - 1


@module.function("growth rate")
def cagr(start_value: Decimal, end_value: Decimal, periods: Decimal) -> Decimal:
    """Compound annual growth rate."""
    if not (start_value > 0 and end_value >= 0):
        raise Undefined("it needs start_value > 0 and end_value >= 0")
    return (end_value / start_value) ** (1 / periods) - 1


@module.function()
def doubling_time(rate: Rate) -> float:
    """Periods that it takes to double."""
    return float(np.log(2) / np.log1p(rate))


@module.function()
def roi(final_value: Decimal, cost: Decimal) -> Decimal:
    """Return on investment."""
    return (final_value - cost) / cost


@module.function()
def perpetuity(payment: Decimal, rate: ExactRate, growth: Decimal = Decimal(0)) -> Decimal:
    """Present value of payments that grow for ever (Gordon growth)."""
    if not (rate > growth):
        raise Undefined("it needs rate > growth")
    return payment / (rate - growth)


@module.function()
def growing_annuity(payment: Decimal, rate: ExactRate, growth: Decimal, nper: Decimal) -> Decimal:
    """Present value of payments that grow for some periods."""
    return (
        payment * (1 - ((1 + growth) / (1 + rate)) ** nper) / (rate - growth)
        if rate != growth
        else payment * nper / (1 + rate)
    )


@module.function()
def capm(risk_free_rate: Decimal, beta: Decimal, market_return: Decimal) -> Decimal:
    """Expected return by the capital asset pricing model."""
    return risk_free_rate + beta * (market_return - risk_free_rate)


@module.function()
def wacc(
    equity: Decimal, debt: Decimal, cost_of_equity: Decimal, cost_of_debt: Decimal, tax_rate: Decimal
) -> Decimal:
    """Weighted average cost of capital."""
    return (equity * cost_of_equity + debt * cost_of_debt * (1 - tax_rate)) / (equity + debt)


@module.function()
def unlevered_beta(beta: Decimal, tax_rate: Decimal, debt: Decimal, equity: Decimal) -> Decimal:
    """Beta without the effect of debt."""
    return beta / (1 + (1 - tax_rate) * debt / equity)


@module.function()
def forward_rate(
    long_rate: Decimal, long_periods: Decimal, short_rate: Decimal, short_periods: Decimal
) -> Decimal:
    """Rate implied between two maturities."""
    return ((1 + long_rate) ** long_periods / (1 + short_rate) ** short_periods) ** (
        1 / (long_periods - short_periods)
    ) - 1


@module.function()
def bond_price(face_value: float, coupon_rate: float, rate: Rate, nper: float) -> float:
    """Price of a bond from its yield, all per coupon period."""
    return float(-npf.pv(rate, nper, face_value * coupon_rate, face_value))


@module.function("ytm")
def bond_yield(face_value: float, coupon_rate: float, price: float, nper: float) -> float:
    """Yield to maturity per coupon period."""
    return float(npf.rate(nper, face_value * coupon_rate, -price, face_value, tol=1e-12, maxiter=500))


@module.function()
def macaulay_duration(rate: Rate, cash_flows: CashFlows, years: CashFlows) -> float:
    """Mean time to a bond's discounted cash flows."""
    return float(np.average(years, weights=cash_flows / (1 + rate) ** years))


@module.function()
def modified_duration(rate: Rate, cash_flows: CashFlows, years: CashFlows) -> float:
    """Relative fall in price per unit rise in annual yield."""
    return float(np.average(years, weights=cash_flows / (1 + rate) ** years) / (1 + rate))


@module.function()
def convexity(rate: Rate, cash_flows: CashFlows, years: CashFlows) -> float:
    """Curvature of a bond's price in its annual yield."""
    return float(np.average(years * (years + 1), weights=cash_flows / (1 + rate) ** years) / (1 + rate) ** 2)


@module.function()
def black_scholes_call(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Price of a European call option; time is in years."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(option.call_price)


@module.function()
def black_scholes_put(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Price of a European put option; time is in years."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(option.paid * special.ndtr(-option.d2) - option.held * special.ndtr(-option.d1))


@module.function()
def call_delta(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in a call option's price per unit of spot."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(option.held / spot * special.ndtr(option.d1))


@module.function()
def put_delta(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in a put option's price per unit of spot."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(-option.held / spot * special.ndtr(-option.d1))


@module.function()
def option_gamma(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in an option's delta per unit of spot."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(option.held * stats.norm.pdf(option.d1) / (spot**2 * volatility * np.sqrt(time)))


@module.function()
def option_vega(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in an option's price per unit of volatility."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(option.held * stats.norm.pdf(option.d1) * np.sqrt(time))


@module.function()
def call_rho(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in a call option's price per unit of rate."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(option.paid * time * special.ndtr(option.d2))


@module.function()
def put_rho(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in a put option's price per unit of rate."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(-option.paid * time * special.ndtr(-option.d2))


@module.function()
def forward_price(spot: float, rate: Rate, time: NotNegative, dividend_yield: float = 0) -> float:
    """Fair price for later delivery."""
    return float(spot * np.exp((rate - dividend_yield) * time))


@module.function()
def discount_factor(rate: ExactRate, periods: Decimal) -> Decimal:
    """Present value of one unit."""
    return (1 + rate) ** (-periods)


@module.function()
def holding_period_return(start_value: Decimal, end_value: Decimal, income: Decimal = Decimal(0)) -> Decimal:
    """Return including dividends."""
    return (end_value + income - start_value) / start_value


@module.function()
def dcf(rate: Rate, cash_flows: CashFlows, growth: float) -> float:
    """Discounted cash flow valuation from period 1, with a terminal value."""
    if not (rate > growth):
        raise Undefined("it needs rate > growth")
    return float(
        npf.npv(rate, np.append(0, cash_flows))
        + cash_flows[-1] * (1 + growth) / (rate - growth) / (1 + rate) ** cash_flows.size
    )


@module.function()
def cumipmt(rate: Rate, nper: Period, pv: float, start: Period, end: Period, when: When = "end") -> float:
    """Interest paid on a loan from one payment to another, inclusive."""
    if not (start <= end <= nper):
        raise Undefined("it needs start <= end <= nper")
    return float(np.sum(npf.ipmt(rate, _payments_between(start, end), nper, pv, 0, when)))


@module.function()
def cumprinc(rate: Rate, nper: Period, pv: float, start: Period, end: Period, when: When = "end") -> float:
    """Principal repaid on a loan from one payment to another, inclusive."""
    if not (start <= end <= nper):
        raise Undefined("it needs start <= end <= nper")
    return float(np.sum(npf.ppmt(rate, _payments_between(start, end), nper, pv, 0, when)))


@module.function()
def periodic_rate(rate: ExactRate, periods_per_year: PeriodsPerYear) -> Decimal:
    """Monthly or other rate that compounds to an effective annual rate."""
    return (1 + rate) ** (1 / periods_per_year) - 1


@module.function()
def annualized_rate(rate: ExactRate, periods_per_year: PeriodsPerYear) -> Decimal:
    """Annual rate that a rate per period compounds to."""
    return (1 + rate) ** periods_per_year - 1


@module.function()
def call_theta(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in a call option's price per year that passes."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(
        option.decay - option.interest * special.ndtr(option.d2) + option.dividends * special.ndtr(option.d1)
    )


@module.function()
def put_theta(
    spot: float,
    strike: float,
    time: NotNegative,
    rate: Rate,
    volatility: NotNegative,
    dividend_yield: float = 0,
) -> float:
    """Change in a put option's price per year that passes."""
    option = _Option(spot, strike, time, rate, volatility, dividend_yield)
    return float(
        option.decay
        + option.interest * special.ndtr(-option.d2)
        - option.dividends * special.ndtr(-option.d1)
    )


@module.function()
def implied_volatility(
    price: float, spot: float, strike: float, time: NotNegative, rate: Rate, dividend_yield: float = 0
) -> float:
    """Volatility at which a European call option has a given price."""

    def excess(volatility: float) -> float:
        return float(_Option(spot, strike, time, rate, volatility, dividend_yield).call_price - price)

    option = _Option(spot, strike, time, rate, 1, dividend_yield)
    if not np.maximum(option.held - option.paid, 0) < price < option.held:
        raise Undefined("no volatility gives that price")
    return float(optimize.brentq(excess, 1e-6, 50, xtol=1e-14))
