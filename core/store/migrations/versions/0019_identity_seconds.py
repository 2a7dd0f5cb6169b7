"""Each identity's spend by the second, as far back as the fleet's is kept."""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.execute("""
        INSERT INTO ledger_sums
            (dimension, "key", level, start, amount, notional, input_tokens, output_tokens, responses)
        SELECT 'identity', p.identity, 1, e.at - e.at % 1000000,
            sum(e.amount),
            sum(CASE WHEN p.notional THEN e.amount ELSE 0 END),
            coalesce(sum(e.input_tokens), 0),
            coalesce(sum(e.output_tokens), 0),
            sum(CASE e.kind WHEN 'spend' THEN 1 WHEN 'merge' THEN -1 ELSE 0 END)
        FROM ledger_entries e JOIN ledger_parties p ON p.id = e.party_id
        WHERE e.book = 'money' AND p.identity IS NOT NULL
            AND e.at >= (SELECT min(start) FROM ledger_sums WHERE level = 1 AND dimension = 'fleet')
        GROUP BY 2, 4
    """)
