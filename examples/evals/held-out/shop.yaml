# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../shop_agent.yaml
conversations:
  - name: poles for two walkers
    turns:
      - user: My knees are done for. Do you have trekking poles for 80 dollars or less?
        call: SearchProducts
        arguments: {query: ~pole, max_price: 80}
      - user: I'll take two of the top rated
        call: PlaceOrder
        arguments: {quantity: 2}
        row: {highest: rating}
        then: approve
  - name: the kayak from before
    turns:
      - user: what kayaks do you stock
        call: SearchProducts
        arguments: {query: ~kayak}
      - user: and what about paddleboards
        call: SearchProducts
        arguments: {query: ~paddle}
      - user: hmm ok, just order me one of the Trailhead kayak
        call: PlaceOrder
        row: {list: 1, position: 3}
        then: approve
  - name: gloves in french
    turns:
      - user: Bonjour, je souhaite renvoyer un article
      - user: Commande A-39264, les gants sont trop grands
        call: ReturnOrder
        arguments: {order_id: A-39264, reason: wrong size}
        then: approve
  - name: an invoice by email
    turns:
      - user: A-81577 - has this shipped yet??
        call: TrackOrder
        arguments: {order_id: A-81577}
      - user: good. I need the VAT invoice for it emailed to me for expenses
  - name: binoculars and not a compass
    turns:
      - user: hi, after a compass
        call: SearchProducts
        arguments: {query: ~compass}
      - user: scrap that, turns out we own one. binoculars, max 120
        call: SearchProducts
        arguments: {query: ~binocular, max_price: 120}
      - user: cheers, I'll have a think
