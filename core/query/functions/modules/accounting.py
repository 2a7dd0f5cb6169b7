"""Accounting ratios and business metrics, worked in decimals wherever they are plain arithmetic."""

from decimal import Decimal

from towline.core.query.functions.declaring import Fraction, Module
from towline.core.query.functions.libraries import np, stats
from towline.core.query.functions.model import Undefined

module = Module(
    "accounting",
    "Margins, liquidity, leverage, efficiency, valuation, depreciation and business metrics. Ratios are "
    "fractions.",
)


@module.function()
def gross_margin(revenue: Decimal, cogs: Decimal) -> Decimal:
    """Share of revenue left after the cost of goods sold."""
    return (revenue - cogs) / revenue


@module.function()
def operating_margin(operating_income: Decimal, revenue: Decimal) -> Decimal:
    """Operating income per unit of revenue."""
    return operating_income / revenue


@module.function("profit margin")
def net_margin(net_income: Decimal, revenue: Decimal) -> Decimal:
    """Net profit per unit of revenue."""
    return net_income / revenue


@module.function()
def markup(price: Decimal, cost: Decimal) -> Decimal:
    """Profit as a share of cost."""
    return (price - cost) / cost


@module.function()
def ebitda(
    net_income: Decimal, interest: Decimal, taxes: Decimal, depreciation: Decimal, amortization: Decimal
) -> Decimal:
    """Earnings before interest, taxes, depreciation and amortization."""
    return net_income + interest + taxes + depreciation + amortization


@module.function()
def nopat(ebit: Decimal, tax_rate: Decimal) -> Decimal:
    """Net operating profit after tax."""
    return ebit * (1 - tax_rate)


@module.function()
def free_cash_flow(operating_cash_flow: Decimal, capital_expenditure: Decimal) -> Decimal:
    """Cash left after investment."""
    return operating_cash_flow - capital_expenditure


@module.function()
def unlevered_free_cash_flow(
    ebit: Decimal,
    tax_rate: Decimal,
    depreciation: Decimal,
    capital_expenditure: Decimal,
    working_capital_change: Decimal,
) -> Decimal:
    """Free cash flow to the firm."""
    return ebit * (1 - tax_rate) + depreciation - capital_expenditure - working_capital_change


@module.function()
def economic_value_added(nopat: Decimal, invested_capital: Decimal, wacc: Decimal) -> Decimal:
    """Profit above the cost of capital."""
    return nopat - invested_capital * wacc


@module.function()
def return_on_assets(net_income: Decimal, total_assets: Decimal) -> Decimal:
    """ROA: profit per unit of assets."""
    return net_income / total_assets


@module.function()
def return_on_equity(net_income: Decimal, equity: Decimal) -> Decimal:
    """ROE: profit per unit of shareholders' equity."""
    return net_income / equity


@module.function()
def return_on_invested_capital(ebit: Decimal, tax_rate: Decimal, invested_capital: Decimal) -> Decimal:
    """ROIC: operating profit after tax per unit of capital."""
    return ebit * (1 - tax_rate) / invested_capital


@module.function()
def return_on_capital_employed(ebit: Decimal, total_assets: Decimal, current_liabilities: Decimal) -> Decimal:
    """ROCE: operating profit per unit of long-term funding."""
    return ebit / (total_assets - current_liabilities)


@module.function()
def current_ratio(current_assets: Decimal, current_liabilities: Decimal) -> Decimal:
    """Liquidity: current assets over current liabilities."""
    return current_assets / current_liabilities


@module.function()
def quick_ratio(current_assets: Decimal, inventory: Decimal, current_liabilities: Decimal) -> Decimal:
    """Acid test: liquidity without inventory."""
    return (current_assets - inventory) / current_liabilities


@module.function()
def cash_ratio(cash: Decimal, marketable_securities: Decimal, current_liabilities: Decimal) -> Decimal:
    """Liquidity from cash alone."""
    return (cash + marketable_securities) / current_liabilities


@module.function()
def working_capital(current_assets: Decimal, current_liabilities: Decimal) -> Decimal:
    """Current assets less current liabilities."""
    return current_assets - current_liabilities


@module.function()
def debt_to_equity(total_debt: Decimal, equity: Decimal) -> Decimal:
    """Leverage: debt per unit of equity."""
    return total_debt / equity


@module.function()
def debt_ratio(total_debt: Decimal, total_assets: Decimal) -> Decimal:
    """Share of assets funded by debt."""
    return total_debt / total_assets


@module.function()
def debt_to_capital(total_debt: Decimal, equity: Decimal) -> Decimal:
    """Debt's share of all capital."""
    return total_debt / (total_debt + equity)


@module.function()
def net_debt_to_ebitda(total_debt: Decimal, cash: Decimal, ebitda: Decimal) -> Decimal:
    """Years of earnings that would repay net debt."""
    return (total_debt - cash) / ebitda


@module.function()
def interest_coverage(ebit: Decimal, interest_expense: Decimal) -> Decimal:
    """Times interest earned."""
    return ebit / interest_expense


@module.function()
def debt_service_coverage(operating_income: Decimal, principal: Decimal, interest: Decimal) -> Decimal:
    """DSCR: income over debt payments."""
    return operating_income / (principal + interest)


@module.function()
def asset_turnover(revenue: Decimal, total_assets: Decimal) -> Decimal:
    """Revenue per unit of assets."""
    return revenue / total_assets


@module.function()
def inventory_turnover(cogs: Decimal, inventory: Decimal) -> Decimal:
    """Times that average inventory is sold in the period."""
    return cogs / inventory


@module.function()
def receivables_turnover(revenue: Decimal, receivables: Decimal) -> Decimal:
    """Times that receivables are collected in the period."""
    return revenue / receivables


@module.function()
def days_sales_outstanding(receivables: Decimal, revenue: Decimal, days: Decimal = Decimal(365)) -> Decimal:
    """DSO: days that customers take to pay."""
    return receivables / revenue * days


@module.function()
def days_inventory_outstanding(inventory: Decimal, cogs: Decimal, days: Decimal = Decimal(365)) -> Decimal:
    """DIO: days that stock is held."""
    return inventory / cogs * days


@module.function()
def days_payables_outstanding(payables: Decimal, cogs: Decimal, days: Decimal = Decimal(365)) -> Decimal:
    """DPO: days taken to pay suppliers."""
    return payables / cogs * days


@module.function()
def cash_conversion_cycle(
    inventory_days: Decimal, receivable_days: Decimal, payable_days: Decimal
) -> Decimal:
    """Days from paying for stock to being paid for it."""
    return inventory_days + receivable_days - payable_days


@module.function()
def earnings_per_share(
    net_income: Decimal, shares: Decimal, preferred_dividends: Decimal = Decimal(0)
) -> Decimal:
    """EPS: profit per common share."""
    return (net_income - preferred_dividends) / shares


@module.function()
def price_to_earnings(price: Decimal, earnings_per_share: Decimal) -> Decimal:
    """P/E ratio."""
    return price / earnings_per_share


@module.function()
def price_to_book(price: Decimal, shares: Decimal, equity: Decimal) -> Decimal:
    """Market value over book value."""
    return price * shares / equity


@module.function()
def dividend_yield(dividend_per_share: Decimal, price: Decimal) -> Decimal:
    """Dividend as a share of the price."""
    return dividend_per_share / price


@module.function()
def payout_ratio(dividends: Decimal, net_income: Decimal) -> Decimal:
    """Share of profit paid out."""
    return dividends / net_income


@module.function()
def enterprise_value(market_cap: Decimal, total_debt: Decimal, cash: Decimal) -> Decimal:
    """Value of equity and net debt."""
    return market_cap + total_debt - cash


@module.function()
def sustainable_growth(return_on_equity: Decimal, payout_ratio: Decimal) -> Decimal:
    """Growth that retained profit can fund."""
    return return_on_equity * (1 - payout_ratio)


@module.function("breakeven")
def break_even_units(fixed_costs: Decimal, price: Decimal, variable_cost: Decimal) -> Decimal:
    """Units to sell to cover fixed costs."""
    if not (price > variable_cost):
        raise Undefined("it needs price > variable_cost")
    return fixed_costs / (price - variable_cost)


@module.function()
def break_even_revenue(fixed_costs: Decimal, price: Decimal, variable_cost: Decimal) -> Decimal:
    """Revenue that covers fixed costs."""
    if not (price > variable_cost):
        raise Undefined("it needs price > variable_cost")
    return fixed_costs / (1 - variable_cost / price)


@module.function()
def operating_leverage(revenue: Decimal, variable_costs: Decimal, fixed_costs: Decimal) -> Decimal:
    """Percent change in profit for each percent change in sales."""
    return (revenue - variable_costs) / (revenue - variable_costs - fixed_costs)


@module.function()
def altman_z_score(
    working_capital: Decimal,
    retained_earnings: Decimal,
    ebit: Decimal,
    revenue: Decimal,
    total_assets: Decimal,
    market_cap: Decimal,
    total_liabilities: Decimal,
) -> Decimal:
    """Bankruptcy risk score of a listed manufacturer."""
    return (
        (12 * working_capital + 14 * retained_earnings + 33 * ebit + 10 * revenue) / total_assets
        + 6 * market_cap / total_liabilities
    ) / 10


@module.function("depreciation")
def straight_line_depreciation(cost: Decimal, salvage: Decimal, life: Decimal) -> Decimal:
    """Equal depreciation per period."""
    return (cost - salvage) / life


@module.function()
def sum_of_years_depreciation(cost: Decimal, salvage: Decimal, life: Decimal, period: Decimal) -> Decimal:
    """Sum-of-years'-digits depreciation in one period."""
    if not (1 <= period <= life):
        raise Undefined("it needs 1 <= period <= life")
    return (cost - salvage) * (life - period + 1) * 2 / (life * (life + 1))


@module.function()
def declining_balance_depreciation(
    cost: float, salvage: float, life: float, period: float, factor: float = 2
) -> float:
    """Declining-balance depreciation in one period; double by default."""
    if not (1 <= period <= life and factor <= life):
        raise Undefined("it needs 1 <= period <= life and factor <= life")
    return float(
        np.maximum(cost * (1 - factor / life) ** (period - 1), salvage)
        - np.maximum(cost * (1 - factor / life) ** period, salvage)
    )


@module.function()
def net_of_tax(gross: Decimal, tax_rate: Decimal) -> Decimal:
    """Price before VAT or sales tax."""
    return gross / (1 + tax_rate)


@module.function()
def economic_order_quantity(demand: float, order_cost: float, holding_cost: float) -> float:
    """Order size with the lowest ordering and holding cost."""
    return float(np.sqrt(2 * demand * order_cost / holding_cost))


@module.function()
def customer_lifetime_value(
    revenue_per_customer: Decimal, gross_margin: Decimal, churn_rate: Decimal
) -> Decimal:
    """LTV: gross profit expected from a customer."""
    return revenue_per_customer * gross_margin / churn_rate


@module.function()
def cac_payback(acquisition_cost: Decimal, revenue_per_customer: Decimal, gross_margin: Decimal) -> Decimal:
    """Periods to earn back a customer's acquisition cost."""
    return acquisition_cost / (revenue_per_customer * gross_margin)


@module.function()
def net_revenue_retention(
    starting_revenue: Decimal, expansion: Decimal, contraction: Decimal, churned: Decimal
) -> Decimal:
    """NRR: revenue kept from existing customers."""
    return (starting_revenue + expansion - contraction - churned) / starting_revenue


@module.function()
def runway(cash: Decimal, expenses: Decimal, revenue: Decimal) -> Decimal:
    """Periods until cash runs out at this burn rate."""
    if not (expenses > revenue):
        raise Undefined("it needs expenses > revenue")
    return cash / (expenses - revenue)


@module.function("percentage increase", "percentage decrease", "year over year growth", "yoy")
def percent_change(old: Decimal, new: Decimal) -> Decimal:
    """Growth from an old value to a new one, as a fraction."""
    return (new - old) / (old if old > 0 else -old)


@module.function()
def price_elasticity(
    old_price: Decimal, new_price: Decimal, old_quantity: Decimal, new_quantity: Decimal
) -> Decimal:
    """Arc elasticity of demand."""
    return (
        (new_quantity - old_quantity)
        / (new_quantity + old_quantity)
        * (new_price + old_price)
        / (new_price - old_price)
    )


@module.function()
def cost_of_goods_sold(opening_inventory: Decimal, purchases: Decimal, closing_inventory: Decimal) -> Decimal:
    """COGS from inventory movements."""
    return opening_inventory + purchases - closing_inventory


@module.function()
def contribution_margin(price: Decimal, variable_cost: Decimal) -> Decimal:
    """Share of the price left to cover fixed costs."""
    return (price - variable_cost) / price


@module.function()
def margin_of_safety(sales: Decimal, break_even_sales: Decimal) -> Decimal:
    """How far sales can fall before a loss."""
    return (sales - break_even_sales) / sales


@module.function()
def equity_multiplier(total_assets: Decimal, equity: Decimal) -> Decimal:
    """Financial leverage: assets per unit of equity."""
    return total_assets / equity


@module.function()
def dupont(net_margin: Decimal, asset_turnover: Decimal, equity_multiplier: Decimal) -> Decimal:
    """Return on equity from its three drivers."""
    return net_margin * asset_turnover * equity_multiplier


@module.function()
def effective_tax_rate(tax_expense: Decimal, pretax_income: Decimal) -> Decimal:
    """Tax as a share of profit before tax."""
    return tax_expense / pretax_income


@module.function()
def accruals_ratio(net_income: Decimal, operating_cash_flow: Decimal, total_assets: Decimal) -> Decimal:
    """Profit not backed by cash, per unit of assets."""
    return (net_income - operating_cash_flow) / total_assets


@module.function()
def fixed_charge_coverage(ebit: Decimal, lease_payments: Decimal, interest: Decimal) -> Decimal:
    """Earnings over interest and leases."""
    return (ebit + lease_payments) / (interest + lease_payments)


@module.function()
def peg_ratio(price: Decimal, earnings_per_share: Decimal, growth: Decimal) -> Decimal:
    """P/E per percentage point of growth."""
    return price / earnings_per_share / (growth * 100)


@module.function()
def units_of_production_depreciation(
    cost: Decimal, salvage: Decimal, units: Decimal, lifetime_units: Decimal
) -> Decimal:
    """Depreciation by use."""
    return (cost - salvage) * units / lifetime_units


@module.function()
def rule_of_40(revenue_growth: Decimal, profit_margin: Decimal) -> Decimal:
    """Growth plus margin; 0.4 is the usual bar."""
    return revenue_growth + profit_margin


@module.function()
def price_variance(actual_price: Decimal, standard_price: Decimal, actual_quantity: Decimal) -> Decimal:
    """Part of a budget variance due to price."""
    return (actual_price - standard_price) * actual_quantity


@module.function()
def reorder_point(daily_demand: Decimal, lead_time_days: Decimal, safety_stock: Decimal) -> Decimal:
    """Stock level at which to order."""
    return daily_demand * lead_time_days + safety_stock


@module.function()
def safety_stock(demand_std: float, lead_time: float, confidence: Fraction = 0.95) -> float:
    """Extra stock for a service level."""
    return float(stats.norm.ppf(confidence) * demand_std * np.sqrt(lead_time))


@module.function("churn", "attrition")
def churn_rate(customers_lost: Decimal, starting_customers: Decimal) -> Decimal:
    """Share of customers who left in a period."""
    return customers_lost / starting_customers


@module.function()
def customer_acquisition_cost(acquisition_spend: Decimal, new_customers: Decimal) -> Decimal:
    """CAC: sales and marketing spend for each new customer."""
    return acquisition_spend / new_customers


@module.function()
def gross_of_tax(net: Decimal, tax_rate: Decimal) -> Decimal:
    """Price with VAT or sales tax added."""
    return net * (1 + tax_rate)


@module.function()
def price_for_margin(cost: Decimal, margin: Decimal) -> Decimal:
    """Selling price that gives a target margin."""
    if not (margin < 1):
        raise Undefined("it needs margin < 1")
    return cost / (1 - margin)


@module.function()
def volume_variance(actual_quantity: Decimal, standard_quantity: Decimal, standard_price: Decimal) -> Decimal:
    """Part of a budget variance due to quantity."""
    return (actual_quantity - standard_quantity) * standard_price


@module.function()
def ev_to_ebitda(market_cap: Decimal, total_debt: Decimal, cash: Decimal, ebitda: Decimal) -> Decimal:
    """Enterprise value as a multiple of earnings."""
    return (market_cap + total_debt - cash) / ebitda
