# An agent that searches, lets the user choose, and handles order numbers. Its stock is a sample.
name: shop_agent
description: Sells outdoor gear, tracks orders and takes returns.
tasks:
  chat:
    task_id: chat
    operator_type: agent
    instructions: You work for an online shop for outdoor gear. Help customers buy, track and return things. Keep replies short.
    tools:
      - name: SearchProducts
        description: Search the shop for a kind of product.
        parameters:
          type: object
          properties:
            query: {type: string, description: The kind of product}
            max_price: {type: number, description: The most that the customer will pay}
          required: [query]
        python: |
          import random

          def run(query, max_price=400):
              kind = query.lower()
              dice = random.Random(kind)
              prices = dice.sample(range(40, 100), 3)
              ratings = dice.sample([3.9, 4.2, 4.5, 4.8], 3)
              numbers = dice.sample(range(100, 1000), 3)
              return {"products": [
                  {"product_id": f"P{numbers[n]}", "name": f"{brand} {kind}",
                   "price": round(max_price * prices[n] / 100, 2), "rating": ratings[n]}
                  for n, brand in enumerate(["Alpine", "Summit", "Trailhead"])
              ]}

      - name: PlaceOrder
        description: Order a product that the customer chose.
        confirm: true
        parameters:
          type: object
          properties:
            product_id: {type: string, description: The chosen product}
            quantity: {type: integer, minimum: 1, default: 1, description: How many to order}
          required: [product_id]
        python: |
          import random

          def run(product_id, call, quantity=1):
              number = random.Random(call["idempotency_key"]).randint(10000, 99999)
              return {"status": "ordered", "order_id": f"A-{number}",
                      "product_id": product_id, "quantity": quantity}

      - name: TrackOrder
        description: Tell where an order is and when it will arrive.
        parameters:
          type: object
          properties:
            order_id: {type: string, description: The order number}
          required: [order_id]
        python: |
          def run(order_id):
              return {"order_id": order_id, "status": "in transit", "arrives_in_days": 2}

      - name: ReturnOrder
        description: Send an order back for a refund.
        confirm: true
        parameters:
          type: object
          properties:
            order_id: {type: string, description: The order number}
            reason:
              type: string
              enum: [damaged, wrong size, wrong item, changed mind]
              description: Why it is being returned
          required: [order_id, reason]
        python: |
          def run(order_id, reason):
              return {"status": "return opened", "order_id": order_id, "next": "A label is on its way."}
