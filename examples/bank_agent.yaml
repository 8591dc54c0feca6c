# An agent that takes amounts and a direction, and acts on a statement's rows. Its accounts are samples.
name: bank_agent
description: Shows balances and payments, moves money between accounts, and opens disputes.
tasks:
  chat:
    task_id: chat
    operator_type: agent
    instructions: You are a bank's assistant. The customer is signed in and has a checking, a savings and a joint account, all in euros. Keep replies short.
    tools:
      - name: ShowBalance
        description: Tell how much money is in an account.
        parameters:
          type: object
          properties:
            account: {type: string, enum: [checking, savings, joint], description: The account}
          required: [account]
        python: |
          BALANCES = {"checking": 1840.25, "savings": 9200, "joint": 615.8}

          def run(account):
              return {"account": account, "balance_eur": BALANCES[account]}

      - name: ListPayments
        description: List the latest payments out of an account.
        parameters:
          type: object
          properties:
            account: {type: string, enum: [checking, savings, joint], description: The account}
          required: [account]
        python: |
          PAYMENTS = {
              "checking": [("T-8841", "Corner Bakery", 6.4), ("T-8790", "City Gym", 49), ("T-8712", "Gadget Store", 229)],
              "savings": [("T-5127", "Pension Fund", 150), ("T-5033", "Holiday Lettings", 780), ("T-4960", "Safe Deposit", 25)],
              "joint": [("T-3376", "Supermarket", 84.15), ("T-3318", "Water Company", 37), ("T-3254", "Film Streaming", 12.99)],
          }

          def run(account):
              return {"account": account, "payments": [
                  {"payment_id": number, "paid_to": payee, "amount_eur": amount}
                  for number, payee, amount in PAYMENTS[account]
              ]}

      - name: MoveMoney
        description: Move money between two of the customer's own accounts.
        confirm: true
        parameters:
          type: object
          properties:
            from_account: {type: string, enum: [checking, savings, joint], description: The account that it leaves}
            to_account: {type: string, enum: [checking, savings, joint], description: The account that it goes to}
            amount: {type: number, exclusiveMinimum: 0, description: How many euros}
          required: [from_account, to_account, amount]
        python: |
          def run(from_account, to_account, amount):
              if from_account == to_account:
                  raise ValueError("Choose two different accounts.")
              return {"status": "moved", "from": from_account, "to": to_account, "amount_eur": amount}

      - name: DisputePayment
        description: Ask the bank to get a payment back.
        confirm: true
        parameters:
          type: object
          properties:
            payment_id: {type: string, description: The chosen payment}
            reason:
              type: string
              enum: [not mine, wrong amount, never delivered]
              description: What is wrong with it
          required: [payment_id, reason]
        python: |
          def run(payment_id, reason):
              return {"status": "dispute opened", "payment_id": payment_id, "answer_within_days": 10}
