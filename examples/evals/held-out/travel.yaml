# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: a job interview in zurich
    turns:
      - user: got a job interview in Zurich (!!) and they told me to sort my own flight
      - user: from Prague, flying out tuesday
        call: SearchFlights
        arguments: {origin: [~Prague, PRG], destination: [~Zurich, ~Zürich, ZRH], date: $tuesday}
      - user: they're paying lol, book the most expensive one
        call: BookTicket
        row: {highest: price_usd}
        then: approve
  - name: june read as july
    turns:
      - user: Flights to Denver from Charlotte on June 21 please
        call: SearchFlights
        arguments: {origin: [~Charlotte, CLT], destination: [~Denver, DEN], date: $06-21}
      - user: ugh, was looking at the wrong page of the calendar. July, not June
        call: SearchFlights
        arguments: {origin: [~Charlotte, CLT], destination: [~Denver, DEN], date: $07-21}
  - name: a week in cape town
    turns:
      - user: We live in Nairobi and want to fly down to Cape Town on 4 December. What have you got?
        call: SearchFlights
        arguments: {origin: [~Nairobi, NBO], destination: [~Cape Town, CPT], date: $12-04}
      - user: ok and show me flights home on the 11th
        call: SearchFlights
        arguments: {origin: [~Cape Town, CPT], destination: [~Nairobi, NBO], date: $12-11}
  - name: seattle after pricing vancouver
    turns:
      - user: PHX to SEA aug 14
        call: SearchFlights
        arguments: {origin: [~Phoenix, PHX], destination: [~Seattle, SEA], date: $08-14}
      - user: could also land in Vancouver and drive, price that up too
        call: SearchFlights
        arguments: {origin: [~Phoenix, PHX], destination: [~Vancouver, YVR], date: $08-14}
      - user: just remembered my passport's expired. book the first of the Seattle ones
        call: BookTicket
        row: {list: 1, position: 1}
        then: approve
  - name: a hire car in reykjavik
    turns:
      - user: can you rent me a 4x4 at Reykjavik airport
      - user: no worries. a flight then, Boston to Reykjavik, Sept 3rd
        call: SearchFlights
        arguments: {origin: [~Boston, BOS], destination: [~Reykjavik, ~Reykjavík, KEF], date: $09-03}
  - name: events in two cities
    turns:
      - user: Torn between Vienna and Berlin for May. What events are on in each?
        calls:
          - {call: FindEvents, arguments: {city: ~Vienna, month: [~May, ~-05]}}
          - {call: FindEvents, arguments: {city: ~Berlin, month: [~May, ~-05]}}
      - user: well that didn't make it any easier haha. thanks though
  - name: manila on hold
    turns:
      - user: need to get on a plane tmrw, singapore to manila
        call: SearchFlights
        arguments: {origin: [~Singapore, SIN], destination: [~Manila, MNL], date: $today+1}
      - user: 2nd
        call: BookTicket
        row: {position: 2}
        then: reject
      - user: sorry, boss just called, the whole trip is off
  - name: milan to barcelona in italian
    turns:
      - user: Salve, cerco un volo da Milano per Barcellona
      - user: il 18 maggio
        call: SearchFlights
        arguments: {origin: [~Milan, MXP], destination: [~Barcellona, ~Barcelona, BCN], date: $05-18}
      - user: va bene il terzo, prenotalo pure
        call: BookTicket
        row: {position: 3}
        then: approve
  - name: back from cancun in spanish
    turns:
      - user: Hola, ¿qué vuelos hay de Madrid a Cancún el 9 de noviembre?
        call: SearchFlights
        arguments: {origin: [~Madrid, MAD], destination: [~Cancún, ~Cancun, CUN], date: $11-09}
      - user: vale, ahora mírame la vuelta, sería el 23 de noviembre
        call: SearchFlights
        arguments: {origin: [~Cancún, ~Cancun, CUN], destination: [~Madrid, MAD], date: $11-23}
  - name: a colleague's slip in german
    turns:
      - user: Ich bräuchte am Donnerstag einen Flug ab Hamburg nach Helsinki
        call: SearchFlights
        arguments: {origin: [~Hamburg, HAM], destination: [~Helsinki, HEL], date: $thursday}
      - user: Moment, die Messe ist gar nicht in Helsinki, sondern in Stockholm. Bitte nochmal suchen
        call: SearchFlights
        arguments: {origin: [~Hamburg, HAM], destination: [~Stockholm, ARN], date: $thursday}
  - name: festivals in montreal
    turns:
      - user: any festivals or gigs happening in montreal in july?
        call: FindEvents
        arguments: {city: [~Montreal, ~Montréal], month: [~Jul, ~-07]}
      - user: love it, I want to fly there
      - user: Chicago's my airport, and I'd take off July 10
        call: SearchFlights
        arguments: {origin: [~Chicago, ORD], destination: [~Montreal, ~Montréal, YUL], date: $07-10}
