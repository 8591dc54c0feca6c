# An agent that takes free text, a level and a date, and acts on search results. Its records are samples.
name: helpdesk_agent
description: Opens IT tickets, checks on them, and lends equipment.
tasks:
  chat:
    task_id: chat
    operator_type: agent
    instructions: You are the company's IT help desk. Open tickets for problems, check on tickets, and lend equipment. Keep replies short.
    tools:
      - name: OpenTicket
        description: Open a support ticket for an IT problem.
        confirm: true
        parameters:
          type: object
          properties:
            problem: {type: string, description: What is wrong}
            priority:
              type: string
              enum: [low, normal, high]
              default: normal
              description: How urgent it is
          required: [problem]
        python: |
          import random

          def run(problem, call, priority="normal"):
              number = random.Random(call["idempotency_key"]).randint(1000, 9999)
              return {"status": "open", "ticket_id": f"IT-{number}", "problem": problem, "priority": priority}

      - name: CheckTicket
        description: Tell the status of a ticket.
        parameters:
          type: object
          properties:
            ticket_id: {type: string, description: The ticket number}
          required: [ticket_id]
        python: |
          def run(ticket_id):
              return {"ticket_id": ticket_id, "status": "in progress", "assigned_to": "desktop support"}

      - name: FindEquipment
        description: List the spare equipment that can be borrowed.
        parameters:
          type: object
          properties:
            kind:
              type: string
              enum: [laptop, monitor, headset, phone]
              description: The kind of equipment
          required: [kind]
        python: |
          SPARES = {
              "laptop": [("LT-204", "ThinkPad T14", 3), ("LT-317", "MacBook Air", 1), ("LT-122", "Dell Latitude", 4)],
              "monitor": [("MN-410", "Dell UltraSharp", 2), ("MN-238", "LG UltraWide", 5), ("MN-561", "Samsung ViewFinity", 1)],
              "headset": [("HS-655", "Jabra Evolve", 1), ("HS-390", "Logitech Zone", 2), ("HS-148", "Poly Voyager", 3)],
              "phone": [("PH-733", "iPhone 14", 4), ("PH-802", "Pixel 8", 3), ("PH-519", "Galaxy S24", 2)],
          }

          def run(kind):
              return {"equipment": [
                  {"asset_tag": tag, "model": model, "age_years": age} for tag, model, age in SPARES[kind]
              ]}

      - name: BorrowEquipment
        description: Lend the user a piece of equipment until a date.
        confirm: true
        parameters:
          type: object
          properties:
            asset_tag: {type: string, description: The tag of the chosen item}
            return_date: {type: string, format: date, description: The day it will be brought back}
          required: [asset_tag, return_date]
        python: |
          def run(asset_tag, return_date):
              return {"status": "reserved", "asset_tag": asset_tag, "return_date": return_date,
                      "next": "Collect it at the IT desk."}
