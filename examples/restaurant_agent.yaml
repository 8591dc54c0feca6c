# An agent that collects dates, times, counts and names. Its menu and tables are samples.
name: restaurant_agent
description: Reserves tables and answers questions about the menu.
tasks:
  chat:
    task_id: chat
    operator_type: agent
    instructions: You are the host of Trattoria Verde. Help guests with tables and the menu. Keep replies short.
    tools:
      - name: ReserveTable
        description: Reserve a table at the restaurant.
        confirm: true
        parameters:
          type: object
          properties:
            date: {type: string, format: date, description: The day of the visit}
            time: {type: string, pattern: '^\d\d:\d\d$', description: 'The time of arrival, as HH:MM'}
            guests: {type: integer, minimum: 1, maximum: 12, description: How many people are coming}
            name: {type: string, description: The name to put the table under}
          required: [date, time, guests, name]
        python: |
          import random

          def run(date, time, guests, name, call):
              if not "12:00" <= time <= "22:00":
                  raise ValueError("We seat guests from 12:00 to 22:00.")
              number = random.Random(call["idempotency_key"]).randint(1000, 9999)
              return {"status": "reserved", "reservation_code": f"R{number}",
                      "date": date, "time": time, "guests": guests, "name": name}

      - name: CancelReservation
        description: Cancel a reservation.
        confirm: true
        parameters:
          type: object
          properties:
            reservation_code: {type: string, description: The code on the reservation}
          required: [reservation_code]
        python: |
          def run(reservation_code):
              return {"status": "cancelled", "reservation_code": reservation_code}

      - name: ShowMenu
        description: Show the dishes and drinks on the menu.
        parameters:
          type: object
          properties:
            course:
              type: string
              enum: [starters, mains, desserts, drinks]
              description: The part of the menu
          required: [course]
        python: |
          MENU = {
              "starters": [("Bruschetta", 7), ("Minestrone", 8), ("Burrata", 11)],
              "mains": [("Mushroom risotto", 18), ("Lasagne", 17), ("Grilled sea bass", 24)],
              "desserts": [("Tiramisu", 8), ("Panna cotta", 7), ("Lemon sorbet", 6)],
              "drinks": [("House red", 6), ("Lemonade", 4), ("Espresso", 3)],
          }

          def run(course):
              return {"dishes": [{"dish": dish, "price_eur": price} for dish, price in MENU[course]]}

      - name: OpeningHours
        description: Tell when the restaurant opens and closes.
        python: |
          def run():
              return {"open": "every day", "from": "12:00", "until": "23:00"}
