# An Apache Ossie model of two tables. See docs/guides/data.md.
version: "0.2.0"
semantic_model:
  - name: shop
    datasets:
      - name: invoices
        source: shop.public.invoices
        description: One row for each invoice
        fields:
          - name: billed
            expression: { dialects: [{ dialect: ANSI_SQL, expression: amount }] }
      - name: accounts
        source: shop.public.accounts
        primary_key: [id]
    relationships:
      - { name: payer, from: invoices, to: accounts, from_columns: [account_id], to_columns: [id] }
    metrics:
      - name: collected
        expression:
          dialects:
            - dialect: ANSI_SQL
              expression: SUM(CASE WHEN invoices.status = 'paid' THEN invoices.billed END)
