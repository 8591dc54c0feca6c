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
  - name: budapest on a friend's word
    turns:
      - user: A friend keeps raving about Budapest. Can you research it for me?
        call: ScoutDestination
        arguments: {place: ~Budapest}
      - user: Sold! I want to fly out of Dublin on 9 June, sort the flight out please
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Dublin, DUB, null], destination: [~Budapest, BUD], date: [$06-09, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Dublin, DUB], destination: [~Budapest, BUD], date: $06-09}
      - user: number 2 works
        call: BookTicket
        row: {position: 2}
        then: approve
  - name: bangkok put off
    turns:
      - user: book me a flight, Perth to Bangkok, March 28
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Perth, PER, null], destination: [~Bangkok, BKK], date: [$03-28, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Perth, PER], destination: [~Bangkok, BKK], date: $03-28}
      - user: hmm no. I don't want a flight any more, drop it
        call: finish
      - user: what's worth seeing in Melbourne?
        call: ScoutDestination
        arguments: {place: ~Melbourne}
  - name: copenhagen a week later
    turns:
      - user: Hello! Are you the one who helps with trips?
      - user: Great. I need a plane ticket from Edinburgh to Copenhagen for October 7
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Edinburgh, EDI, null], destination: [~Copenhagen, CPH], date: [$10-07, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Edinburgh, EDI], destination: [~Copenhagen, CPH], date: $10-07}
      - user: My mistake, I meant October 17
        call: SearchFlights
        arguments: {origin: [~Edinburgh, EDI], destination: [~Copenhagen, CPH], date: $10-17}
