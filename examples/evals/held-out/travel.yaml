# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: graduation in atlanta
    turns:
      - user: hiya, my nephew graduates in Atlanta so I'm pricing up flights
      - user: I'd be leaving out of Minneapolis on May 16
        call: SearchFlights
        arguments: {origin: [~Minneapolis, MSP], destination: [~Atlanta, ATL], date: $05-16}
      - user: go ahead and book the least expensive
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
      - user: awesome ty
  - name: cities mixed up
    turns:
      - user: Helsinki - Warsaw, 6 April
        call: SearchFlights
        arguments: {origin: [~Helsinki, HEL], destination: [~Warsaw, WAW], date: $04-06}
      - user: oops I got those backwards, swap them pls
        call: SearchFlights
        arguments: {origin: [~Warsaw, WAW], destination: [~Helsinki, HEL], date: $04-06}
  - name: home from auckland
    turns:
      - user: What flights are there from Sydney to Auckland on 11 August?
        call: SearchFlights
        arguments: {origin: [~Sydney, SYD], destination: [~Auckland, AKL], date: $08-11}
      - user: Book {row2.flight_id} for me
        call: BookTicket
        row: {position: 2}
        then: approve
      - user: I'll need a return too, on August 19th
        call: SearchFlights
        arguments: {origin: [~Auckland, AKL], destination: [~Sydney, SYD], date: $08-19}
      - user: top one on that list, thanks
        call: BookTicket
        row: {position: 1}
        then: approve
  - name: two destinations compared
    turns:
      - user: philly to orlando feb 26
        call: SearchFlights
        arguments: {origin: [~Philadelphia, philly, PHL], destination: [~Orlando, MCO], date: $02-26}
      - user: what if I went to New Orleans instead, same day
        call: SearchFlights
        arguments: {origin: [~Philadelphia, philly, PHL], destination: [~New Orleans, MSY], date: $02-26}
      - user: ok Orlando wins. book the cheapest Orlando flight
        call: BookTicket
        row: {list: 1, lowest: price_usd}
        then: approve
  - name: a seat and a bag
    turns:
      - user: I need to fly Dubai to Mumbai the day after tomorrow
        call: SearchFlights
        arguments: {origin: [~Dubai, DXB], destination: [~Mumbai, BOM], date: $today+2}
      - user: Third option please
        call: BookTicket
        row: {position: 3}
        then: approve
      - user: Can you put me in a window seat and add a checked bag?
  - name: a refund and then events
    turns:
      - user: My flight to Brussels last week was 5 hours late and I want a refund
      - user: Figures. Fine, is anything on in Stockholm in October?
        call: FindEvents
        arguments: {city: ~Stockholm, month: [~Oct, ~-10]}
  - name: two days to compare
    turns:
      - user: Could you look up Austin to Portland for both July 2 and July 3? I'm flexible
        calls:
          - call: SearchFlights
            arguments: {origin: [~Austin, AUS], destination: [~Portland, PDX], date: $07-02}
          - call: SearchFlights
            arguments: {origin: [~Austin, AUS], destination: [~Portland, PDX], date: $07-03}
      - user: Thanks, need to check with my boss before I book
  - name: bogota and not lima
    turns:
      - user: buenas, necesito un vuelo a Santiago para el 8 de junio
      - user: salgo de Lima
        call: SearchFlights
        arguments: {origin: [~Lima, LIM], destination: [~Santiago, SCL], date: $06-08}
      - user: uy perdón, ese día voy a estar en Bogotá, salgo desde ahí
        call: SearchFlights
        arguments: {origin: [~Bogotá, ~Bogota, BOG], destination: [~Santiago, SCL], date: $06-08}
  - name: amsterdam and back to nice
    turns:
      - user: Je voudrais aller de Nice à Amsterdam le 17 avril
        call: SearchFlights
        arguments: {origin: [~Nice, NCE], destination: [~Amsterdam, AMS], date: $04-17}
      - user: Et pour rentrer le 24 avril, il y a quoi ?
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Nice, NCE], date: $04-24}
      - user: Parfait, réservez le moins cher pour ce retour
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: from munich to oslo
    turns:
      - user: Guten Tag, was gibt es übermorgen für Flüge von München nach Oslo?
        call: SearchFlights
        arguments: {origin: [~München, ~Munich, Munchen, MUC], destination: [~Oslo, OSL], date: $today+2}
      - user: Ich nehme den günstigsten
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: brazil and not in that direction
    turns:
      - user: Preciso de um voo de Lisboa para São Paulo no dia 12 de março
        call: SearchFlights
        arguments: {origin: [~Lisboa, ~Lisbon, LIS], destination: [~São Paulo, ~Sao Paulo, GRU], date: $03-12}
      - user: desculpa, é ao contrário, eu estou em São Paulo
        call: SearchFlights
        arguments: {origin: [~São Paulo, ~Sao Paulo, GRU], destination: [~Lisboa, ~Lisbon, LIS], date: $03-12}
  - name: cold feet over vegas
    turns:
      - user: any flights detroit to vegas on saturday
        call: SearchFlights
        arguments: {origin: [~Detroit, DTW], destination: [~Vegas, LAS], date: $saturday}
      - user: gimme the first one
        call: BookTicket
        row: {position: 1}
        then: reject
      - user: my buddy can't do saturday. check sunday
        call: SearchFlights
        arguments: {origin: [~Detroit, DTW], destination: [~Vegas, LAS], date: $sunday}
  - name: a weekend in taipei
    turns:
      - user: I've got leave in November, what events does Taipei have then?
        call: FindEvents
        arguments: {city: ~Taipei, month: [~Nov, ~-11]}
      - user: Ooh. I'd fly over from Seoul, leaving Nov 5. What are my options?
        call: SearchFlights
        arguments: {origin: [~Seoul, ICN], destination: [~Taipei, TPE], date: $11-05}
      - user: how long does the first one take?
  - name: the earlier day after all
    turns:
      - user: Manchester to Istanbul, 23rd September
        call: SearchFlights
        arguments: {origin: [~Manchester, MAN], destination: [~Istanbul, IST], date: $09-23}
      - user: Is the 25th any cheaper? Have a look
        call: SearchFlights
        arguments: {origin: [~Manchester, MAN], destination: [~Istanbul, IST], date: $09-25}
      - user: Go back to the 23rd, I'll have the second flight you showed me for that day
        call: BookTicket
        row: {list: 1, position: 2}
        then: approve
