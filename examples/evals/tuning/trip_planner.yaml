# Model-written, model-labelled conversations. The built-in model was tuned on these.
agent: ../../../usecases/web/agentic-bot/workflows/trip_planner.json
stubs:
  ReadPage:
    description: Read the text of a web page.
    parameters: {type: object, properties: {url: {type: string}}, required: [url]}
    python: |
      def run(url):
          return {"url": url, "text": "Visitors come for the old town, the museums and the markets."}
conversations:
  - name: scouted and then booked
    turns:
      - user: What is there to see in Lisbon?
        call: ScoutDestination
        arguments: {place: ~Lisbon}
      - user: Sounds good. Get me a flight there from London on May 14
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~London, LHR, null], destination: [~Lisbon, LIS], date: [$05-14, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~London, LHR], destination: [~Lisbon, LIS], date: $05-14}
      - user: Book the cheapest
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: handed over with details to follow
    turns:
      - user: I want to book a flight to Prague
        call: ArrangeFlight
        arguments: {destination: [~Prague, PRG], date_of: [departure, null]}
      - user: From Amsterdam, on Saturday
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Prague, PRG], date: $saturday}
      - user: the last one please
        call: BookTicket
        row: {position: 3}
        then: approve
  - name: the flight is dropped
    turns:
      - user: Please arrange a flight to Cairo
        call: ArrangeFlight
        arguments: {destination: [~Cairo, CAI], date_of: [departure, null]}
      - user: Actually forget the flight, I'm not ready to book anything
        call: finish
      - user: thanks anyway
  - name: handed back for another place
    turns:
      - user: Find me a flight from Toronto to Miami on February 20
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Toronto, YYZ, null], destination: [~Miami, MIA], date: [$02-20, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Toronto, YYZ], destination: [~Miami, MIA], date: $02-20}
      - user: Too expensive, never mind flights. Tell me what there is to see in Montreal instead
        calls:
          - {call: finish}
          - {call: ScoutDestination, arguments: {place: [~Montreal, ~Montréal]}}
